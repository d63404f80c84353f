#include "base/half.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_half.h>

float half_to_float(u16 bits) { return cl_half_to_float(bits); }
u16 float_to_half(float value) { return cl_half_from_float(value, CL_HALF_RTE); }
