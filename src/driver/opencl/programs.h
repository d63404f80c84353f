// The driver's verbs for programs.
#pragma once

#include "driver/opencl/api.h"

bool opencl_compile(Adapter *adapter, const char *name, const char *source, Binary *binary);
bool opencl_load(Adapter *adapter, Binary binary, Program *program);
