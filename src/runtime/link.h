// Copies between two streams, of one device or of two.
#pragma once

#include "runtime/stream.h"

// A stream, with what it needs to send and receive.
typedef struct {
    Device *device;
    Stream *stream;
    Event *event;
    Buffer *relay; // pinned; for what comes from a device that cannot write to this one
    u32 senders;   // a bit for each device whose data may have reached it
} Port;

bool port_open(Port *port, Device *device);
void port_close(Port *port);

// Its device has failed, or one that its results may depend on.
bool port_failed(const Port *port);

// In the order of both streams. Between unlike devices it waits for the sender, and never for the receiver's work.
bool port_copy(Port *receiver, Buffer *to, u64 to_offset, Port *sender, Range from);
