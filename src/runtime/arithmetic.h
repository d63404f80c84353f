#pragma once

#include "runtime/devices.h"

// The rate of a large product with F16 weights, in operations for each second. 0 on failure.
double measure_arithmetic_rate(Device *device);
