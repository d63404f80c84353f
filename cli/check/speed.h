// Times the products of a model's layers: Q4_K matrices, square and tall, that together exceed the device's caches.
#pragma once

#include "check/sheet.h"

#define SPEED_BYTES_PER_WEIGHT ((double)format_bytes(FORMAT_Q4_K, TILE_LENGTH) / TILE_LENGTH)

bool open_speed_sheet(Sheet *s, Device *device, u64 columns);

// The best of a few rounds, in weights for each second, times the columns. 0 on failure.
double measure_products(Sheet *s);
