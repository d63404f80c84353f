// NVIDIA's run-time compiler.
#pragma once

#include "driver/driver.h"

// Of those that suit the driver, loads the newest that compiles for most of these cards. Returns its version, or 0.
int nvrtc_load(int driver_version, const u32 *capabilities, size_t count);
bool nvrtc_compiles_for(u32 capability);

bool nvrtc_compile(Adapter *adapter, const char *name, const char *source, Binary *binary);
