import ast
import importlib.util

import mindcv_data as md
from support.data import PROJECT, output_of, start_python

LAYERS = [
    "__main__",
    "cli",
    "config",
    "tools",
    "pipeline",
    "transforms",
    "sampling",
    "sources",
    "storage",
    "images",
    "download",
]


def depth(module):
    top = module.split(".")[1]
    return LAYERS.index(top) if top in LAYERS else len(LAYERS)


def test_imports_only_go_down():
    upward = []
    for path in (PROJECT / "mindcv_data").rglob("[!_]*.py"):
        module = ".".join(path.relative_to(PROJECT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                upward += [(module, base) for name in node.names if depth(f"{base}.{name.name}") < depth(module)]
    assert upward == []


def test_every_public_name_exists():
    assert [name for name in md.__all__ if not hasattr(md, name)] == []


def test_help_loads_nothing_heavy():
    code = """
    import atexit, runpy, sys
    atexit.register(lambda: print({"mindspore", "numpy", "cv2"} & set(sys.modules)))
    runpy.run_module("mindcv_data", run_name="__main__")
    """
    output = output_of(start_python(code, "--help"))
    assert "verify" in output
    assert output.endswith("set()\n")
