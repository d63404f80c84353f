#include "op_table.h"

#include "graph/graph.h"

#define OP_NAME(name, ...) #name,
const char *const kiln_ops[] = {STEP_OPS(OP_NAME) OTHER_OPS(OP_NAME) nullptr};

#define FORMAT_NAME(name, ...) #name,
const char *const kiln_formats[] = {DENSE_FORMATS(FORMAT_NAME) BLOCK_FORMATS(FORMAT_NAME) nullptr};
