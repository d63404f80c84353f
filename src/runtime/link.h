// Copies between two streams, of one device or of two.
#pragma once

#include "runtime/stream.h"

// A stream, with what it needs to send and receive.
typedef struct {
    Device *device;
    Stream *stream;
    Event *event;
    Buffer *relay; // pinned; for what comes from a device that cannot write to this one
} Port;

bool port_open(Port *port, Device *device);
void port_close(Port *port);

// In the order of both streams. Between unlike devices it waits for the sender, and never for the receiver's work.
bool port_copy(Port *receiver, Buffer *to, u64 to_offset, Port *sender, Range from);
