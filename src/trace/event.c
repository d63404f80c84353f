#include "trace/event.h"

#define KIND_NAME(id, name) name,
const char *const TRACE_KIND_NAMES[] = {TRACE_KINDS(KIND_NAME)};

// clang-format off
#define FIELD(type, member) {#member, FIELD_##type, offsetof(TraceEvent, member)}
#define TIME(member) {#member "_us", FIELD_TIME, offsetof(TraceEvent, member)}

const TraceField TRACE_FIELDS[] = {
    FIELD(TEXT, device), FIELD(AMOUNT, track), FIELD(INDEX, graph), FIELD(INDEX, launch),
    FIELD(TEXT, kernel), FIELD(TEXT, ops), FIELD(TEXT, tensor), FIELD(TEXT, tensors), FIELD(TEXT, operand),
    FIELD(TEXT, shape), FIELD(AMOUNT, groups), FIELD(AMOUNT, group_size), FIELD(AMOUNT, global_size),
    FIELD(AMOUNT, bytes), FIELD(AMOUNT, flops),
    TIME(queued), TIME(submitted), TIME(started), TIME(released), TIME(ended), TIME(completed),
    FIELD(TEXT, note)};
// clang-format on
