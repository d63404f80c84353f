// The driver's verbs for launches. A recording is a list of kernel objects, one for each launch.
#pragma once

#include "driver/opencl/api.h"

bool opencl_launch(Queue *queue, const Launch *launches, size_t count);
Recording *opencl_record(Queue *queue, const Launch *launches, size_t count, bool timed);
bool opencl_amend(Recording *recording, size_t index, const Launch *launch);
bool opencl_replay(Recording *recording);
void opencl_discard(Recording *recording);
bool opencl_read_times(Recording *recording, LaunchTimes *times);
bool opencl_settle_times(LaunchTimes *times, size_t count);
