"""Python 3.14 reads a class's annotations late, when a field of the same name already hides the type."""

import ast

from support import ROOT


def test_no_field_hides_a_type_of_its_class():
    hidden = []
    for path in ROOT.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
                types = {each.id for own in fields for each in ast.walk(own.annotation) if isinstance(each, ast.Name)}
                hidden += [f"{node.name}.{each.target.id}" for each in fields if each.target.id in types]
    assert hidden == []
