#include "graph/graph.h"

#define OP_NAME(name, ...) #name,
static const char *const NAMES[OP_COUNT] = {"unknown", STEP_OPS(OP_NAME) OTHER_OPS(OP_NAME)};

const char *op_name(Op op) { return NAMES[op]; }
