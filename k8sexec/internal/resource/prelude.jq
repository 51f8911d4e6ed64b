# What a rewritten filter calls. filter.go provides _step, _meter, _size and _pay.

# Setting an index fills the list up to it.
def _room($path): _pay([$path[]? | (.start? // .) | numbers | fabs * 32] | add // 0);
def _reach(f): reduce (path(f) | _room(.)) as $_ (.; .);

# These pay for comparing each part of one value with each part of another.
def _pairs($a; $b): _pay(($a | _size) * ($b | _size) / 1024);
def _search($x): if type == "string" then _pay(_size * ($x | _size) / 8) else _pairs(.; $x) end;
def _key: if type == "array" then error("a list cannot be an index: use indices") end;
def _keys($path): reduce ($path[]? | _key) as $_ (.; .);

def _digits: _pay(_size * _size / 64);
def _pattern($re): (strings // "" | length) as $n | ($re | tostring | length) as $m
  | if $n > 16384 or $m > 1024 or $n * $m > 524288
    then error("a pattern may have 1 KiB, its text 16 KiB, and their sizes a product of 512 Ki") end;

def _minus(a; b): b as $b | a as $a | _pairs($a; $b) | $a - $b;
def _times(a; b): b as $b | a as $a
  | _pay(if [$a, $b | type] | sort == ["number", "string"] then ($a | length) * ($b | length) else 0 end) | $a * $b;
def _addTo(f; x): x as $x | _reach(f) | f |= (. + $x | _meter);
def _takeFrom(f; x): x as $x | _reach(f) | f |= (_minus(.; $x) | _meter);
def _timesBy(f; x): x as $x | _reach(f) | f |= (_times(.; $x) | _meter);

# The built-in ones go through the best element so far, however large, once for every other.
def min: sort | first;
def max: sort | last;
def min_by(f): sort_by(f) | first;
def max_by(f): sort_by(f) | last;
