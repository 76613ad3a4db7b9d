#!/usr/bin/env python3
"""Fails if a folder of Rust source is in a circle of imports with what stands beside it.

Each path that begins with `crate`, `super` or a child module is followed through re-exports, to the
file that defines it. Tests and comments do not count. Files of one folder may import each other.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

ROOTS = ["src/lib.rs", "src/bin/amqp-source/main.rs", "codecs/src/lib.rs", "framing/src/lib.rs"]
COMMENTS_AND_STRINGS = re.compile(r"""//[^\n]*|r(#+)".*?"\1|'(?:\\.|[^'\\])'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
USE = re.compile(r"\buse\s+([^;<]+);")


def expand(tree: str) -> Iterator[tuple[Module, str]]:
    """Each path of a `use` tree, with the name that it gets."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"as \w+|\w+|[{},*]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in ",}" and not token.startswith("as "):
            path += (token,)
            continue
        elif path:
            whole = prefixes[-1] + tuple(part for part in path if part != "self")
            yield whole, token[3:] or whole[-1]
        if token == "}":
            prefixes.pop()
        path = ()


class Crate:
    def __init__(self, root: Path) -> None:
        self.code: dict[Module, str] = {}
        self.folders: set[Module] = set()
        self.load((), root)
        self.uses = {
            module: [use for tree in USE.findall(code) for use in expand(tree)]
            for module, code in self.code.items()
        }

    def load(self, module: Module, file: Path) -> None:
        code = COMMENTS_AND_STRINGS.sub("", file.read_text())
        code = re.sub(r"#\[cfg\(test\)\]\s*mod \w+(;| \{.*?\n\})", "", code, flags=re.DOTALL)
        self.code[module] = code
        folder = file.parent if file.stem in ("lib", "main", "mod") else file.with_suffix("")
        for name in re.findall(r"\bmod (\w+);", code):
            self.folders.add(module)
            for child in filter(Path.exists, [folder / f"{name}.rs", folder / name / "mod.rs"]):
                self.load((*module, name), child)

    def resolve(self, module: Module, path: Module) -> Module | None:
        """The module that defines `path`, as it is written in `module`."""
        for index, part in enumerate(path):
            if part in ("crate", "super"):
                module = module[:-1] if part == "super" else ()
            elif (*module, part) in self.code:
                module = (*module, part)
            else:
                imported = next((it for it, name in self.uses[module] if name == part), None)
                if imported is None:
                    return module if index > 0 else None
                is_ours = imported[0] in ("crate", "super") or (*module, imported[0]) in self.code
                # The text of a macro may import a name from the file that it stands in.
                if is_ours and imported != path:
                    return self.resolve(module, imported + path[index + 1 :])
                return None
        return module

    def imports(self) -> Iterator[tuple[Module, Module]]:
        for module, code in self.code.items():
            inline = re.findall(r"\w+(?:::\w+)+", USE.sub("", code))
            named = {text.split("::")[0] for text in inline}
            # A module that is imported only to name what is in it counts by those names.
            paths = [path for path, name in self.uses[module] if name not in named or name[0].isupper()]
            for path in paths + [tuple(text.split("::")) for text in inline]:
                if (target := self.resolve(module, path)) is not None:
                    yield module, target

    def circles(self) -> Iterator[list[str]]:
        """For each circle with a folder in it, the imports that make it."""
        edges: dict[Module, dict[Module, set[str]]] = defaultdict(lambda: defaultdict(set))
        for source, target in self.imports():
            depth = next((n for n, (a, b) in enumerate(zip(source, target)) if a != b), None)
            if depth is not None:
                example = f"{'/'.join(source)} uses {'/'.join(target)}"
                edges[source[: depth + 1]][target[: depth + 1]].add(example)

        def reached(start: Module) -> set[Module]:
            found, todo = set[Module](), [start]
            while todo:
                new = edges[todo.pop()].keys() - found
                found |= new
                todo += new
            return found

        circles = {frozenset(it for it in reached(f) if f in reached(it)) for f in self.folders}
        for circle in filter(None, circles):
            yield sorted(min(edges[a][b]) for a in circle for b in circle if b in edges[a])


def main() -> int:
    checkout = Path(__file__).parent.parent
    circles = [(root, circle) for root in ROOTS for circle in Crate(checkout / root).circles()]
    for root, circle in circles:
        print(f"A circle under {Path(root).parent}:", *circle, sep="\n  ", file=sys.stderr)
    return 1 if circles else 0


if __name__ == "__main__":
    sys.exit(main())
