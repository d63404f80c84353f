#pragma once

#include "ops/builder.h"

#define MOST_CHOICES 256 // experts to choose among

// For a fusion of FORM_CHOICE.
bool emit_choice(Builder *b, const Fusion *fusion);
