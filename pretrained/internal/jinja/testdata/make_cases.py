"""Writes cases.json: templates, each with what transformers renders, or null if it fails.

    python make_cases.py
"""

import json
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

LIMITS = {"min": 1.0, "max": 1e22, "tiny": 1e-7, "big": 10**30}
VARIABLES = {
    "messages": [
        {"role": "system", "content": " Be brief.\u00a0\x1c\n"},
        {"role": "user", "content": "Straße <b>ΟΔΟΣ</b> it's \"x\"\t\u200b🙂"},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f", "with": {"z": 1, "a": []}}}]},
    ],
    "schema": {"type": "array", "items": LIMITS, "update": {}, "ok": True},
    "words": ["pear", "Apple", "fig", "apple"],
    "nothing": None,
}
EXPRESSIONS = r"""
messages ;; schema ;; (1,) ;; (1, 'a'), () ;; 1_000, 2.50, 1e3, 'a' "b" ;; '\x41\u00e9\101\q\n\'' ;; missing ;; nothing
schema | tojson ;; messages | tojson(indent=2) ;; messages | tojson(true) ;; {1: 2, none: 3} | tojson
missing | tojson
schema | tojson(sort_keys=true, separators=(',', ':')) ;; words | tojson(indent=0) ;; {'a': {'b': 1}} ;; [missing]
1 + 2 * 3 - 4 / 8 ;; -7 // 2, -7 % 2, 7 % -2, 7.5 // 2, 2 ** 10, 2 ** -1, -2 ** 2, 2 ** 3 ** 2 ;; 1 / 0 ;; true + 1
'a' ~ 1 ~ none ~ missing ;; 'a' + 1 ;; 'a' + nothing ;; 'a' + missing ;; 'ab' * 2, 2 * [1], 'a' * -1 ;; [1] + [2]
[1] + (2,) ;; 1 + 2 ~ 3 ;; '%s: %d%%' % ('a', 2), '%s' % words, '%s!' | format(1) ;; '{} {x} {{}}'.format(1, x=2)
1 < 2 < 2, 1 <= 1.0, 'a' < 'B', [1, 2] < [1, 3], 1 == true, [1] == (1,), {'a': 1} == {'a': 1.0}, missing == absent
1 < 'a' ;; nothing > 1 ;; 'a' in words, 'fig' in words, 'ok' not in schema, 'e' in 'be', 1 in missing ;; 1 in 'a'
'a' in nothing ;; 0 or '' or 'x', 1 and [] and 2, not 1 == 2, not missing ;; 1 if 0 else 2 if 0 else 3 ;; 1 if 0
words[1], words[-1], words[9], words.0, 'aéb'[1], 'aéb'[-3] ;; words[1:], words[::-1], words[-9:2], words[3:0:-2]
'aéb'[:-1], (1, 2)[1:], words[2:1], words[::9] ;; words[::0] ;; missing.a ;; missing[0] ;; missing[1:] ;; nothing.a
schema.type, schema['items'].min, schema.absent, schema.items is callable, schema.update is defined ;; schema.update({})
words.append(1)
schema.get('type'), schema.get('x'), schema.get('x', 1), schema.keys() | list, schema.values() | first
words.index('fig'), words.count('x') ;; schema.items() | list | first ;; dict(b=1, a=2), dict(schema['items'], min=0)
range(3) | list, range(1, 7, 2) | list, range(3, 0, -1) | list ;; range(1000000) ;; raise_exception('no')
messages[0].content.strip(), messages[0].content.rstrip(), 'xaxx'.lstrip('x')
messages[0].content | trim, 'xa' | trim('x')
messages[1].content.upper(), messages[1].content | lower
messages[1].content.title(), 'a-b c(d' | title, 'éA' | capitalize
' a  b c '.split(), ' a  b c '.split(none, 1), ' a  b c '.rsplit(none, 1), 'a,b,'.split(','), 'a<>b<>c'.rsplit('<>', 1)
'a,b,c'.split(',', maxsplit=1), ''.split(), ''.split(','), 'a\r\nb\u2028\nc\n'.splitlines() ;; 'a'.split('')
'ab'.startswith(('x', 'a')), 'ab'.endswith('a'), 'éab'.find('b'), 'aba'.rfind('a'), 'a'.find('x'), 'aaa'.count('aa')
'aaa'.replace('a', 'b', 2), 'ab' | replace('', '-'), 'ab'.removeprefix('a'), 'ab'.removesuffix('a'), '-'.join(words)
'-'.join([1]) ;; '12'.isdigit(), ''.isspace(), 'é'.isalpha() ;; nothing | trim, missing | trim, 1.5 | string
missing | default('d'), '' | default('d'), '' | d('d', true), nothing | default(1) ;; 'aé' | length, missing | count
nothing | length ;; '12' | int, '1.9' | int, 'x' | int(7), nothing | int, 2.7 | int, '1.5' | float, -3 | abs
missing | int
2.5 | round, 2.675 | round(2), 3 | round ;; words | first, words | last, [] | first, 'ab' | list, 'ab' | reverse
words | reverse | list, words | sort, words | sort(reverse=true), words | sort(case_sensitive=true)
words | unique | list
words | min, words | max, [1, 2.5] | sum, words | join, [1, none] | join(', '), messages | join('/', attribute='role')
messages | map(attribute='role') | list, words | map('upper') | list, words | map('replace', 'p', '') | join
messages | map(attribute='tool_calls', default=0) | list
messages[2:] | map(attribute='tool_calls.0.function.name') | list
messages | selectattr('role', 'equalto', 'user') | list | length, messages | rejectattr('content') | list | length
words | select('in', ['fig']) | list, [0, 1] | select | list, [1, 2, 3] | reject('odd') | list, nothing | select | list
'yes' if [] | select else 'no' ;; words | select | length
messages | sort(attribute='role') | map(attribute='role') | list
{'b': 1, 'A': 2} | dictsort, {'b': 1, 'A': 2} | dictsort(by='value', reverse=true), missing | items | list
words | items | list ;; nothing | items | list
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true), 'a\n\nb' | indent('>', blank=true) ;; '<a>' | e
'<' + '<' | safe + '"'
'<' ~ '<' | safe
1 is eq 1, 1 is not none, 4 is divisibleby(2), 3 is even, 1 is in [1], 2 is gt 1, nothing is sameas none
1 | nonsense ;; 1 is nonsense ;; 1 + ;; (1 ;; 'a ;; missing() ;; 1 $ 2
"""
TESTS = "defined undefined none true false boolean integer float number string mapping sequence iterable callable"
TEMPLATES = [
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n\n",
    "a \n {%- if true -%} \n b {{- ' c ' -}} \n d {%+ endif +%}\n  {%+ if true %}e{% endif %}",
    "  {# a #}\n  {{ 1 }}\n  {#- b -#}  x  {% set a = 1 %}\n\n {% set a = 1 %} {% set a = 1 %}y\r\nz\r",
    "{% raw %}\n{{ a }} {% endraw %}\n  {% raw -%} b\n  {% endraw %}c{{ '}}' }}{{ '%}\n' }}",
    "{% if 0 %}a{% elif nothing %}b{% elif 1: %}c{% else %}d{% endif %}{% if 0 %}{{ 1 | nonsense }}{% endif %}",
    ("{% for w in words %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, "
    "loop.length, loop.previtem, loop.nextitem, loop.cycle('a', 'b'), loop.depth }}{% endfor %}"),
    "{% for w in words if w != 'fig' %}{% for c in w[:2] %}{{ loop.index }}{% endfor %}{{ loop.last }}{% endfor %}",
    "{% for k, v in schema.items() %}{{ k }}{% endfor %}{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}",
    "{% for x in missing %}a{% else %}b{% endfor %}{% for x in words %}{% break %}{% else %}c{% endfor %}",
    "{% for x in range(9) %}{% if x is odd %}{% continue %}{% elif x > 5 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in nothing %}{% endfor %}",
    "{% for a, b in words %}{% endfor %}",
    "{% set n = 0 %}{% for w in words %}{% set n = n + 1 %}{{ n }}{% endfor %}{{ n }}{{ w }}",
    "{% set ns = namespace(n=0) %}{% for w in words %}{% set ns.n = ns.n + 1 %}{% endfor %}{{ ns.n }}{{ ns.m }}",
    "{% set schema.a = 1 %}",
    "{% set a, b = 1, 2 %}{% if a %}{% set words = words[b:] %}{% endif %}{{ words }}",
    "{% set a %} x{% set b = 1 %} {% endset %}{% set c | trim | upper %} y {% endset %}[{{ a }}{{ b }}{{ c }}]",
    "{% filter upper %}a{{ 'b' }}{% endfilter %}",
    "{% macro m(a, b, c, d) %}{{ a, b, c, d }}{% endmacro %}{{ m(1, *[2], d=4, **{'c': 3}) }}",
    "{% macro m(a, b=a) %}{{ a, b, g, w }}{% set h = 0 %}{% endmacro %}{% set g = 1 %}{{ m(1) }}{{ m(b=2) }}{{ h }}",
    "{% macro m(n) %}{{ n }}{{ m(n - 1) | trim if n }}{% endmacro %}{% for w in [1] %}{{ m(3) }}{% endfor %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    "a{% generation %}b{% set x = 1 %}{% endgeneration %}{{ x }}",
    "{% if 1 %}",
    "{% endfor %}",
    "{% break %}",
    "{# a",
    "{% include 'other' %}",
    *("{{ " + e + " }}" for line in EXPRESSIONS.strip().splitlines() for e in line.split(" ;; ")),
    *(
        "{% for v in [missing, none, true, false, 0, 1.0, 'a', [], (), {}, [] | select] %}"
        "{{ (v is " + test + ") | int }}{% endfor %}"
        for test in TESTS.split()
    ),
]


def render(template: str) -> str | None:
    try:
        return _compile_jinja_template(template).render(**VARIABLES)
    except Exception:  # noqa: BLE001
        return None


cases = ",\n".join(json.dumps({"template": t, "text": render(t)}) for t in TEMPLATES)
text = f'{{"variables": {json.dumps(VARIABLES)},\n"cases": [\n{cases}\n]}}\n'
Path(__file__).with_name("cases.json").write_text(text)
