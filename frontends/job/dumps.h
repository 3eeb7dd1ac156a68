#pragma once

#include "frontends/api/graph.h"

namespace fleet::frontend {

/// Has the graph write its dumps under `folder` or, if that is empty, under FLEET_DUMP_IR. Without
/// either, or if the graph has a folder already, it does nothing.
///
/// The first program that trains gets the folder itself. Later ones get `program-2` and so on in
/// it, and programs that do not train get `forward`, `forward-2` and so on.
void dumpAsAsked(Graph &graph, std::filesystem::path folder = {});

}  // namespace fleet::frontend
