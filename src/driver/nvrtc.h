// NVIDIA's run-time compiler.
#pragma once

#include "driver/driver.h"

// Loads the newest NVRTC whose code this driver runs. Versions are 1000 * major + 10 * minor; 0 if there is none.
int nvrtc_load(int driver_version);

bool nvrtc_compile(Adapter *adapter, const char *name, const char *source, Binary *binary);
