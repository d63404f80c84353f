// Times the products of a model's layers: Q4_K matrices, square and tall, that together exceed the device's caches.
#pragma once

#include "check/sheet.h"

bool open_speed_sheet(Sheet *s, Device *device, u64 columns);

// The best of a few rounds, in weights for each second, times the columns. 0 on failure.
double measure_products(Sheet *s);
