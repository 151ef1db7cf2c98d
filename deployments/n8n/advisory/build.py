"""Prints the advisory workflow for n8n, with the prompts and settings of a cleargate suite.

    python build.py SUITE --model NAME --base-url URL > advisory.json

n8n cannot fill a Jinja template, so each prompt file is translated into JavaScript. Whatever has
no translation is refused: the workflow must never send other text than cleargate tested.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, nodes

from cleargate.errors import CleargateError, InputError
from cleargate.suite.load import Suite, load_suite
from cleargate.targets.models.openai import OpenAI

COMPARISONS = {"eq": "===", "ne": "!==", "lt": "<", "lteq": "<=", "gt": ">", "gteq": ">="}


def javascript(node: nodes.Node) -> str:
    """An expression that gives the same value as this part of a template."""
    match node:
        case nodes.Template(body=parts) | nodes.Output(nodes=parts):
            return joined(parts)
        case nodes.TemplateData(data=value) | nodes.Const(value=value):
            return json.dumps(value)
        case nodes.Name(name=name) if name != "input":
            return f"input[{json.dumps(name)}]"
        case nodes.Filter(name="default", node=nodes.Node() as value, args=[other], kwargs=[]):
            return f"orElse({javascript(value)}, {javascript(other)})"
        case nodes.Filter(name="trim", node=nodes.Node() as value, args=[]):
            return f"text({javascript(value)}).trim()"
        case nodes.Filter(name="length", node=nodes.Node() as value):
            return f"[...{javascript(value)}].length"
        case nodes.Test(name="defined", node=value):
            return f"({javascript(value)} !== undefined)"
        case nodes.Not(node=value):
            return f"!{javascript(value)}"
        case nodes.Compare(expr=left, ops=[right]) if right.op in COMPARISONS:
            return f"({javascript(left)} {COMPARISONS[right.op]} {javascript(right.expr)})"
        case nodes.Assign(target=nodes.Name(name=name), node=value):
            return f'(input = {{ ...input, {name}: {javascript(value)} }}, "")'
        case nodes.CondExpr(test=test, expr1=value, expr2=nodes.Node() as other):
            return f"({javascript(test)} ? {javascript(value)} : {javascript(other)})"
        case nodes.If(elif_=others, else_=otherwise):
            cases = [f"{javascript(one.test)} ? {joined(one.body)} : " for one in (node, *others)]
            return f"({''.join(cases)}{joined(otherwise)})"
    cause = f"this part of a prompt has no translation into JavaScript: {node}."
    raise InputError(cause, "Simplify the prompt, or add a case to javascript().")


def joined(parts: list[Any]) -> str:
    return f"join({', '.join(map(javascript, parts))})"


def messages(file: Path) -> str:
    """A function from an input to this version's messages."""
    text = file.read_text(encoding="utf-8-sig")
    is_list = file.suffix in (".yaml", ".yml")
    parse = Environment(keep_trailing_newline=True).parse
    lines = [
        f"    {{ role: {json.dumps(one['role'])}, content: {javascript(parse(one['content']))} }},"
        for one in (yaml.safe_load(text) if is_list else [{"role": "user", "content": text}])
    ]
    return "\n".join(["(input) => [", *lines, "  ]"])


def generated(suite: Suite, model: str, base_url: str) -> str:
    """The code that replaces the first line of the node "Build the request"."""
    target, routing = suite.spec.target, suite.spec.routing
    if not (routing and suite.input_contract and suite.output_contract):
        raise InputError("the suite needs routing and both contracts.", "Add them.", suite.path)
    params = dict(target.params)
    if target.structured_output:
        params["response_format"] = OpenAI(model, {}).output_format(suite.output_contract.schema)
    settings = {
        "live": target.prompt,
        "url": f"{base_url.rstrip('/')}/chat/completions",
        "model": model,
        "params": params,
        "required": suite.input_contract.schema.get("required", []),
        "routing": routing.model_dump(),
    }
    files = sorted((suite.folder / target.prompts).glob("[!.]*"))
    versions = "".join(f"  {json.dumps(file.stem)}: {messages(file)},\n" for file in files)
    return f"const settings = {json.dumps(settings, indent=2)};\nconst prompts = {{\n{versions}}};"


def main() -> None:
    parser = argparse.ArgumentParser(description="Print the advisory workflow for n8n.")
    parser.add_argument("suite", help="the suite whose prompts it sends, as fixtures/advisory")
    parser.add_argument("--model", required=True, help="the model's name, as its server knows it")
    parser.add_argument("--base-url", required=True, help="the model's address, as n8n reaches it")
    given = parser.parse_args()
    workflow = json.loads(Path(__file__).with_name("template.json").read_text())
    [node] = (one["parameters"] for one in workflow["nodes"] if one["name"] == "Build the request")
    try:
        code = generated(load_suite(given.suite), given.model, given.base_url)
    except CleargateError as error:
        parser.error(str(error))
    node["jsCode"] = code + "\n" + node["jsCode"].partition("\n")[2]
    json.dump(workflow, sys.stdout, indent=2)


if __name__ == "__main__":
    main()
