#pragma once

#include "runtime/devices.h"

// How fast a kernel reads the device's memory, in bytes for each second. 0 on failure.
double measure_read_bandwidth(Device *device);

// How fast large blocking writes arrive, likewise. From pinned memory, that is the rate of the link.
double measure_upload_rate(Device *device, bool pinned);
