#pragma once

#include "architecture.h"

enum { MODEL_LAYERS = 2, MODEL_VOCABULARY = 1001 };

// Writes a GGUF file with random weights and no tokenizer.
bool write_model(const char *path, const Architecture *arch, Formats formats);
