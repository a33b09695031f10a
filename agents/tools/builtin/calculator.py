"""The `calculator` tool: decimal arithmetic on a parsed expression."""

import ast
import math
import operator
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal, DecimalException, Overflow, localcontext
from typing import Annotated, Any

from pydantic import Field

from agents.tools.registry import ToolError, ToolOutput, tool

# The bounds keep every operation quick, so this can run on the worker's event loop.
DECIMAL_CONTEXT = Context(prec=80, Emax=9999, Emin=-9999, rounding=ROUND_HALF_UP)
MIN_SIGNIFICANT_DIGITS = 15
SYMBOL_TRANSLATION = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "\n": " "})
CONSTANTS = {"pi": Decimal(math.pi), "e": Decimal(1).exp()}


def _round_down(value: Decimal) -> Decimal:
    return value.to_integral_value("ROUND_FLOOR")


def _compute_factorial(value: Decimal) -> Decimal:
    if value != _round_down(value) or not 0 <= value <= 1000:
        raise ToolError("factorial takes a whole number from 0 to 1000.")
    return +Decimal(math.factorial(int(value)))


def _wrap_float_function(function: Callable[[float], float]) -> Callable[[Decimal], Decimal]:
    return lambda value: Decimal(repr(function(float(value))))


OPERATORS: dict[type, Callable[..., Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.FloorDiv: lambda a, b: _round_down(a / b),
    ast.Mod: lambda a, b: (a % b + b) % b,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": lambda value, digits=0: value.quantize(Decimal(1).scaleb(-digits)),
    "floor": _round_down,
    "ceil": lambda value: -_round_down(-value),
    "sqrt": Decimal.sqrt,
    "exp": Decimal.exp,
    "ln": Decimal.ln,
    "log": lambda value, base=None: value.ln() / (base.ln() if base is not None else 1),
    "log10": Decimal.log10,
    "factorial": _compute_factorial,
    **{name: _wrap_float_function(getattr(math, name)) for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
}


@tool("🧮", read_only=True, summary_argument="expression")
async def calculator(expression: Annotated[str, Field(max_length=1000)]) -> ToolOutput:
    """Work out an arithmetic expression, such as (2 + 3) * 4.5 or round(sqrt(2), 3)."""
    source = expression.translate(SYMBOL_TRANSLATION).strip()
    try:
        with localcontext(DECIMAL_CONTEXT):
            result = _format_result(_evaluate(ast.parse(source, mode="eval").body, source))
    except ZeroDivisionError:
        raise ToolError("Division by zero.") from None
    except Overflow:
        raise ToolError("The result is too large.") from None
    except SyntaxError, RecursionError, MemoryError:
        raise ToolError("That is not an arithmetic expression. Use numbers and + - * / ** % ( ).") from None
    except DecimalException, TypeError, ValueError:
        raise ToolError("The expression has no real value, or a function got the wrong arguments.") from None
    return ToolOutput(f"{source} = {result}", result)  # Given a bare number, small models repeat the call.


def _evaluate(node: ast.expr, source: str) -> Decimal:
    match node:
        case ast.Constant(value=int() | float()):
            return +Decimal(ast.get_source_segment(source, node) or "")  # As typed: 0.1 is exactly a tenth.
        case ast.Name(id=name) if name in CONSTANTS:
            return CONSTANTS[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_evaluate(operand, source))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_evaluate(left, source), _evaluate(right, source))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in FUNCTIONS:
            return FUNCTIONS[name](*(_evaluate(argument, source) for argument in arguments))
        case ast.Tuple():
            raise ToolError("Write numbers without commas, such as 1234.5.")
    raise ToolError(f"Only numbers, + - * / ** % // and these are known: {', '.join([*CONSTANTS, *FUNCTIONS])}.")


def _format_result(value: Decimal) -> str:
    """Format integers and short values exactly, and round others to the digits that are certainly correct."""
    if not value.is_finite():
        raise ValueError
    value = (value + 0).normalize()
    if len(value.as_tuple().digits) > 40 and (value != _round_down(value) or value.adjusted() >= DECIMAL_CONTEXT.prec):
        whole_digits = value.adjusted() + 1 if 0 <= value.adjusted() < 40 else 0
        value = value.normalize(Context(prec=max(MIN_SIGNIFICANT_DIGITS, whole_digits + 6)))
    return f"{value:f}" if -20 < value.adjusted() < DECIMAL_CONTEXT.prec else f"{value:e}"
