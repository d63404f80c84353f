// cl_khr_command_buffer: a recording's launches, enqueued in one call.
#pragma once

#include "driver/opencl/api.h"

// A kernel object whose arguments stay set.
typedef struct {
    cl_kernel kernel;
    size_t groups, threads;
    cl_event event;
} Recorded;

// nullptr if the device has none that Kiln can use.
CommandBuffers *find_command_buffers(cl_platform_id platform, cl_device_id id);

// Makes the buffer on first need. If false, nothing was enqueued.
bool enqueue_command_buffer(CommandBuffers *all, cl_command_queue queue, const Recorded *launches, size_t count);

// Before the launches change or go. nullptr stands for all, since no command buffer may outlive memory that it names.
void drop_command_buffers(CommandBuffers *all, const Recorded *launches);
