"""Writes calls as each family's chat template does."""

import json


def _json(value):
    return json.dumps(value, ensure_ascii=False)


def _raw(value):
    return value if isinstance(value, str) else _json(value)


def _each(template, arguments):
    return "".join(template.format(key, _raw(v), _json(isinstance(v, str))) for key, v in arguments.items())


def qwen_tagged(calls):
    parameter = "<parameter={}>\n{}\n</parameter>\n"
    return "\n".join(f"<tool_call>\n<function={n}>\n{_each(parameter, a)}</function>\n</tool_call>" for n, a in calls)


def qwen_json(calls):
    return "\n".join(f"<tool_call>\n{_json({'name': name, 'arguments': a})}\n</tool_call>" for name, a in calls)


def _glm(gap):
    parameter = f"<arg_key>{{}}</arg_key>{gap}<arg_value>{{}}</arg_value>{gap}"
    return lambda calls: gap.join(f"<tool_call>{name}{gap}{_each(parameter, a)}</tool_call>" for name, a in calls)


def _invoke(prefix, wrapper, attributes=""):
    parameter = f'<{prefix}parameter name="{{0}}"{attributes}>{{1}}</{prefix}parameter>\n'

    def write(calls):
        body = "".join(f'<{prefix}invoke name="{n}">\n{_each(parameter, a)}</{prefix}invoke>\n' for n, a in calls)
        return f"<{prefix}{wrapper}>\n{body}</{prefix}{wrapper}>"

    return write


def _deepseek(call, gap):
    def write(calls):
        body = gap.join(f"<｜tool▁call▁begin｜>{call.format(name, _json(a))}<｜tool▁call▁end｜>" for name, a in calls)
        return f"<｜tool▁calls▁begin｜>{body}<｜tool▁calls▁end｜>"

    return write


def kimi(calls):
    body = "".join(
        f"<|tool_call_begin|>functions.{name}:{n}<|tool_call_argument_begin|>{_json(arguments)}<|tool_call_end|>"
        for n, (name, arguments) in enumerate(calls)
    )
    return f"<|tool_calls_section_begin|>{body}<|tool_calls_section_end|>"


def _dsml_with_json(calls):
    def invoke(name, arguments):
        body = f">\n{_json(arguments)}\n</｜DSML｜invoke>" if arguments else "/>"
        return f'<｜DSML｜invoke name="{name}"{body}\n'

    return f"<｜DSML｜tool_calls>\n{''.join(invoke(*call) for call in calls)}</｜DSML｜tool_calls>"


def minimax_m3(calls):
    def element(name, inside, attributes=""):
        return f"]<]minimax[>[<{name}{attributes}>{inside}]<]minimax[>[</{name}>"

    def content(value):
        if isinstance(value, dict):
            return "".join(element(key, content(each)) for key, each in value.items())
        return "".join(element("item", content(each)) for each in value) if isinstance(value, list) else _raw(value)

    return element("tool_call", "\n" + "".join(element("invoke", content(a), f' name="{n}"') + "\n" for n, a in calls))


def _xtml(name, inside, **attributes):
    written = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<|open|>{name}{written}<|sep|>{inside}<|close|>{name}<|sep|>"


def _kimi_k3(body):
    return lambda calls: _xtml(
        "tools", "".join(_xtml("call", body(a), tool=name, index=n) for n, (name, a) in enumerate(calls, 1))
    )


def _k3_arguments(arguments):
    kinds = {str: "string", bool: "boolean", type(None): "null", dict: "object", list: "array"}
    return "".join(_xtml("argument", _raw(v), key=k, type=kinds.get(type(v), "number")) for k, v in arguments.items())


def _mistral(header):
    return lambda calls: "".join(f"[TOOL_CALLS]{name}{header.format(n)}{_json(a)}" for n, (name, a) in enumerate(calls))


def _harmony(header):
    return lambda calls: "".join(f"{header.format(name)}<|message|>{_json(a)}<|call|>" for name, a in calls)


def gemma(calls):
    def value(each):
        if isinstance(each, dict):
            return "{" + ",".join(f"{key}:{value(inner)}" for key, inner in each.items()) + "}"
        if isinstance(each, list):
            return f"[{','.join(map(value, each))}]"
        return f'<|"|>{each}<|"|>' if isinstance(each, str) else _json(each)

    return "".join(f"<|tool_call>call:{name}{value(arguments)}<tool_call|>" for name, arguments in calls)


def llama_3(calls):
    return f"<|python_tag|>{'; '.join(_json({'name': name, 'parameters': a}) for name, a in calls)}<|eom_id|>"


def llama_4(calls):
    written = (f"{name}({', '.join(f'{key}={value!r}' for key, value in a.items())})" for name, a in calls)
    return f"<|python_start|>[{', '.join(written)}]<|python_end|>"


WRITERS = {
    "qwen-tagged": qwen_tagged,
    "qwen-json": qwen_json,
    "glm-4.5": _glm("\n"),
    "glm-4.7": _glm(""),
    "minimax-m2": _invoke("", "minimax:tool_call"),
    "minimax-m3": minimax_m3,
    "deepseek-v3": _deepseek("function<｜tool▁sep｜>{}\n```json\n{}\n```", "\n"),
    "deepseek-v3.1": _deepseek("{}<｜tool▁sep｜>{}", ""),
    "deepseek-v3.2": _invoke("｜DSML｜", "function_calls", ' string="{2}"'),
    "deepseek-v4": _invoke("｜DSML｜", "tool_calls", ' string="{2}"'),
    "deepseek-v4.1": _invoke("｜DSML｜ ", "calls", ' string="{2}"'),
    "deepseek-v4-json": _dsml_with_json,
    "kimi-k2": kimi,
    "kimi-k3": _kimi_k3(_k3_arguments),
    "kimi-k3-json": _kimi_k3(lambda arguments: _xtml("json", _json(arguments), type="object")),
    "mistral-v7": lambda calls: "[TOOL_CALLS]" + _json([{"name": name, "arguments": a} for name, a in calls]),
    "mistral-v11": _mistral("[CALL_ID]a1B2c3D4{}[ARGS]"),
    "mistral-v13": _mistral("[ARGS]"),
    "harmony-channel": _harmony("<|start|>assistant<|channel|>commentary to=functions.{} <|constrain|>json"),
    "harmony-role": _harmony("<|start|>assistant to=functions.{}<|channel|>commentary json"),
    "gemma-4": gemma,
    "llama-3": llama_3,
    "llama-4": llama_4,
}
