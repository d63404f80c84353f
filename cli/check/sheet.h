// A graph that is made without ggml. Its tensors lie in one buffer, of which the host keeps a copy.
#pragma once

#include "runtime/stream.h"

typedef struct {
    Buffer *buffer;
    Stream *stream;
    u8 *host;
    u64 size, used, random;
    LIST(Node) nodes;
} Sheet;

// Extents that are left out are 1.
typedef struct {
    u64 of[4];
} Extents;
#define EXTENTS(...) ((Extents){{__VA_ARGS__}})

// The tensors and nodes must fit.
bool sheet_open(Sheet *s, Device *device, u64 bytes);
void sheet_close(Sheet *s);
#define MOST_SHEET_NODES 64

// With random values: floats and weights of about 1, or integers that are zero.
View sheet_tensor(Sheet *s, Format format, Extents extents);

// Adds a node, whose result is the given tensor. Until a later node reads it, it is a result of the graph.
View sheet_node(Sheet *s, Node node);
#define NODE(s, name, into, ...) sheet_node(s, (Node){.op = OP_##name, .result = (into), .sources = {__VA_ARGS__}})

// Of the last node.
void set_parameter(Sheet *s, int i, i32 value);
void set_float_parameter(Sheet *s, int i, float value);

// In the host's copy. Coordinates wrap around, as a broadcast does.
double value_at(const Sheet *s, const View *v, u64 i0, u64 i1, u64 i2, u64 i3);
void set_value(Sheet *s, const View *v, u64 i0, u64 i1, u64 i2, u64 i3, double value);

// Copies the host's tensors to the device.
bool sheet_upload(Sheet *s);

// Computes the graph so many times, and waits.
bool sheet_compute(Sheet *s, u32 times);
