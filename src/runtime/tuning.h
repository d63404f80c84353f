// What kiln tune has found for a device, its driver and its tier. It lives in the kernel cache.
#pragma once

#include "driver/driver.h"

#define MOST_CROWD_WARPS 8

Crowd default_crowd(const Adapter *adapter);

// The default, if none was saved.
Crowd tuned_crowd(const Adapter *adapter);

// False if it cannot be read back.
bool save_crowd(const Adapter *adapter, Crowd crowd);
