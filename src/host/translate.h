// From ggml's tensors and graphs to Kiln's nodes. Ops and types are matched by name, since their numbers change.
#pragma once

#include "graph/graph.h"
#include "host/abi.h"

// Why Kiln declines the tensor's op, or nullptr.
const char *tensor_refusal(const HostTensor *tensor);

typedef struct TensorEntry TensorEntry;

// Working memory, kept between graphs.
typedef struct {
    const HostGraph *source;
    LIST(TensorEntry) entries;
} Translator;

// Takes a Translator whose source is set.
bool translate_graph(void *translator, Graph *graph);

// A product whose matrix is on several devices is no part of any graph. Its node's weights have no buffer.
bool is_split_product(const HostTensor *tensor);
bool translate_split_product(const HostTensor *tensor, Node *node);
