// IEEE binary16.
#pragma once

#include "base/types.h"

float half_to_float(u16 bits);
u16 float_to_half(float value);
