// How the commands describe a device.
#pragma once

#include "json.h"
#include "runtime/devices.h"

void print_device(Device *device);

// A rate of zero is left out.
json_t *device_as_json(Device *device, double bandwidth, double arithmetic);
