// Some hosts build a new graph for each token, whose lengths and offsets advance by even steps. The next such graph can
// be planned while the device runs the present one. Plans are found by their whole graph, so a wrong guess costs only
// its time.
#pragma once

#include "graph/graph.h"

typedef struct {
    LIST(Node) older, newer;
    Hash guessed;
    bool was_right;
} Forecast;

// For each graph that has not run before, ahead of its planning.
void forecast_note(Forecast *forecast, const Graph *graph, Hash key);

// Overwrites the nodes of the graph last noted. True if they are worth planning: the last guess was right, too.
bool forecast_next(Forecast *forecast, Graph *graph, Hash *key);

void forecast_free(Forecast *forecast);
