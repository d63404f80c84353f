#pragma once

#include "check/sheet.h"

// Computes the sheet's nodes in the host's copy, with plain loops in F64. It knows only the ops and parameters that
// the cases use.
void compute_reference(Sheet *s);
