#include "check/sheet.h"

#include <math.h>
#include <stdlib.h>

#include "base/half.h"
#include "base/log.h"
#include "check/decode.h"
#include "ops/ops.h"

#define DISTINCT_BLOCKS 509 // a larger tensor repeats them

bool sheet_open(Sheet *s, Device *device, u64 bytes) {
    *s = (Sheet){.size = bytes, .random = 1};
    if (!(s->host = allocate_zeroed(bytes, 1)) || !RESERVE(s->nodes, MOST_SHEET_NODES) ||
        !(s->stream = stream_create(device)) || !(s->buffer = buffer_create(&device->heap, bytes, false)))
        return false;
    s->buffer->use = USE_WEIGHTS;
    return true;
}

void sheet_close(Sheet *s) {
    if (s->stream) stream_destroy(s->stream);
    if (s->buffer) buffer_destroy(s->buffer);
    free(s->host), free(s->nodes.items);
}

static u8 *bytes_at(const Sheet *s, const View *v, u64 block, u64 i1, u64 i2, u64 i3) {
    return s->host + v->offset + block * v->stride[0] + i1 % v->extent[1] * v->stride[1] +
           i2 % v->extent[2] * v->stride[2] + i3 % v->extent[3] * v->stride[3];
}

double value_at(const Sheet *s, const View *v, u64 i0, u64 i1, u64 i2, u64 i3) {
    const u32 weights = format_shape(v->format)->weights;
    const u8 *p = bytes_at(s, v, i0 % v->extent[0] / weights, i1, i2, i3);
    if (is_block_format(v->format)) return decode_weight(v->format, p, i0 % weights);
    return v->format == FORMAT_I32 ? (double)*(const i32 *)p : float_at(v->format, p);
}

void set_value(Sheet *s, const View *v, u64 i0, u64 i1, u64 i2, u64 i3, double value) {
    u8 *p = bytes_at(s, v, i0, i1, i2, i3);
    const float single = (float)value;
    if (v->format == FORMAT_I32) *(i32 *)p = (i32)value;
    else if (v->format == FORMAT_F16) *(u16 *)p = float_to_half(single);
    else if (v->format == FORMAT_F8_E4M3)
        *p = (u8)(signbit(single) ? 128 : 0) | (u8)(float_to_half(fabsf(single) / 256) >> 7);
    else memcpy(p, (const u8 *)(&single + 1) - v->stride[0], v->stride[0]); // BF16 is the upper half
}

// Random bits, until they make weights of a trained model's kind.
static void invent_block(Sheet *s, Format format, u8 *block) {
    const BlockShape *shape = format_shape(format);
    for (float largest = 0; !(largest >= 0.25f && largest < 2);) {
        for (u32 i = 0; i < shape->bytes; i++) block[i] = (u8)(random_word(&s->random) >> 24);
        largest = 0;
        for (u32 i = 0; i < shape->weights && largest < 2; i++) {
            const float magnitude = fabsf(decode_weight(format, block, i));
            if (!(magnitude <= largest)) largest = magnitude;
        }
    }
}

View sheet_tensor(Sheet *s, Format format, Extents extents) {
    for (int d = 0; d < 4; d++) extents.of[d] = larger(extents.of[d], 1);
    const View start = {.buffer = s->buffer, .offset = s->used, .format = format, .producer = NO_NODE};
    const View v = reshaped(&start, extents.of);
    const u64 size = v.stride[0], blocks = (view_range(&v).end - v.offset) / size;
    s->used = round_up(view_range(&v).end, 256) + 256;
    for (u64 i = 0; i < blocks && format != FORMAT_I32; i++) {
        u8 *block = s->host + v.offset + i * size;
        if (is_float_format(format)) set_value(s, &v, i, 0, 0, 0, (i32)random_word(&s->random) / 0x1p31);
        else if (i < DISTINCT_BLOCKS) invent_block(s, format, block);
        else memcpy(block, block - DISTINCT_BLOCKS * size, size);
    }
    return v;
}

View sheet_node(Sheet *s, Node node) {
    const i32 index = (i32)s->nodes.count;
    node.kept = true, node.first_reader = node.result.producer = NO_NODE;
    for (u32 i = 0; i < MAX_SOURCES; i++) {
        View *source = &node.sources[i];
        if (source->format) node.source_count = i + 1;
        else source->producer = NO_NODE;
        if (source->producer == NO_NODE) continue;
        Node *producer = &s->nodes.items[source->producer];
        if (!producer->uses++) producer->first_reader = index;
        producer->kept = false;
    }
    s->nodes.items[s->nodes.count++] = node;
    node.result.producer = index;
    return node.result;
}

void set_parameter(Sheet *s, int i, i32 value) { s->nodes.items[s->nodes.count - 1].parameters[i] = value; }

void set_float_parameter(Sheet *s, int i, float value) {
    memcpy(&s->nodes.items[s->nodes.count - 1].parameters[i], &value, sizeof value);
}

bool sheet_upload(Sheet *s) { return buffer_write(s->buffer, nullptr, 0, s->host, s->used); }

static bool describe(void *sheet, Graph *graph) {
    const Sheet *s = sheet;
    graph->nodes.count = graph->names.count = 0;
    for (const Node *node = s->nodes.items; node < s->nodes.items + s->nodes.count; node++) {
        if (op_refusal(node)) return log_error("cannot check %s, because %s", op_name(node->op), op_refusal(node));
        if (!APPEND(graph->nodes, *node) || !APPEND(graph->names, op_name(node->op))) return false;
    }
    return true;
}

bool sheet_compute(Sheet *s, u32 times) {
    bool ok = true;
    for (u32 i = 0; ok && i < times; i++) ok = stream_compute(s->stream, 1, describe, s);
    stream_finish(s->stream);
    return ok && !s->buffer->heap->failed;
}
