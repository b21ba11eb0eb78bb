"""The layers in .importlinter order packages. This orders the modules within them."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_even_inside_functions_or_for_types():
    graph = grimp.build_graph("certshift", "certshift_lab", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # Raises CycleError, which lists the modules of a cycle.
