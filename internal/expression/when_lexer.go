package expression

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// token is an operator or a parenthesis when symbol is set, and otherwise an operand.
type token struct {
	source  string
	symbol  string
	operand operand
}

// form is how an operand is written, which decides its type.
type form uint8

const (
	bare      form = iota // a number, a boolean or else a string; a tag's value may also be in quotes
	quoted                // a time or else a string
	bracketed             // a string
)

type operand struct {
	form form
	text *Text
}

func (o operand) value(s Scope) (any, error) {
	text, err := o.text.Render(s, Plain)
	if err != nil {
		return nil, err
	}
	if o.form != bare {
		return o.form.typed(text), nil
	}
	// Outside quotes an unknown tag can be nothing but a mistake.
	for _, p := range o.text.parts {
		if p.name != "" && strings.Contains(text, p.source) {
			if _, known := s.Lookup(p.name); !known {
				return nil, unresolved(p.name)
			}
		}
	}
	if inner, ok := unquote(strings.TrimSpace(text)); ok {
		return quoted.typed(inner), nil
	}
	return bare.typed(text), nil
}

// unquote reads a value that is one quoted string and nothing else, as jq and json.dumps print.
func unquote(value string) (inner string, ok bool) {
	if value == "" || !isQuote(rune(value[0])) {
		return "", false
	}
	l := whenLexer{source: value}
	t, err := l.enclosed(quoted, isQuote)
	if err != nil || l.at < len(value) {
		return "", false
	}
	return t.operand.text.source, true
}

func (f form) typed(text string) any {
	switch f {
	case bare:
		text = strings.TrimSpace(text)
		if text == "true" || text == "false" {
			return text == "true"
		}
		if number, ok := parseNumber(text); ok {
			return number
		}
	case quoted:
		if t, ok := parseTime(text); ok {
			return float64(t.Unix())
		}
	}
	return text
}

// parseNumber reads a decimal or 0x number. There are no exponents.
func parseNumber(s string) (float64, bool) {
	if digits, ok := strings.CutPrefix(s, "0x"); ok {
		n, err := strconv.ParseUint(digits, 16, 64)
		return float64(n), err == nil
	}
	if strings.TrimLeft(strings.TrimPrefix(s, "-"), "0123456789.") != "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(s, 64)
	return n, err == nil
}

var timeLayouts = []string{
	time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02 15:04:05-07:00",
	"2006-01-02T15Z0700", "2006-01-02T15:04Z0700", "2006-01-02T15:04:05Z0700",
	time.ANSIC, time.UnixDate, time.RubyDate, time.Kitchen,
}

// parseTime reads a time without a zone as UTC, so that the host's zone decides nothing.
func parseTime(s string) (time.Time, bool) {
	const longest = 64
	if len(s) > longest || !strings.ContainsAny(s, "-:") || !strings.ContainsAny(s, "0123456789") {
		return time.Time{}, false
	}
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, s, time.UTC); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

type whenLexer struct {
	source string
	at     int
	tags   map[int]part // by offset
}

func lexWhen(text *Text) ([]token, error) {
	l := whenLexer{source: text.source, tags: map[int]part{}}
	offset := 0
	for _, p := range text.parts {
		if p.isTag() {
			l.tags[offset] = p
		}
		offset += len(p.source)
	}
	var tokens []token
	for l.skip(unicode.IsSpace); l.at < len(l.source); l.skip(unicode.IsSpace) {
		if len(tokens) == maxNodes {
			return nil, errNodes
		}
		start := l.at
		t, err := l.next()
		if err != nil {
			return nil, err
		}
		t.source = l.source[start:l.at]
		tokens = append(tokens, t)
	}
	return tokens, nil
}

func (l *whenLexer) atTag() bool {
	_, ok := l.tags[l.at]
	return ok
}

func (l *whenLexer) skip(match func(rune) bool) {
	for l.at < len(l.source) && !l.atTag() {
		r, size := utf8.DecodeRuneInString(l.source[l.at:])
		if !match(r) {
			return
		}
		l.at += size
	}
}

func (l *whenLexer) next() (token, error) {
	start := l.at
	switch r, _ := utf8.DecodeRuneInString(l.source[start:]); {
	case l.atTag() || isWordRune(r):
		return l.word()
	case isQuote(r):
		return l.enclosed(quoted, isQuote)
	case r == '[':
		return l.enclosed(bracketed, func(r rune) bool { return r == ']' })
	case strings.ContainsRune("(),]", r):
		l.at++
	default:
		l.skip(isSymbolRune)
	}
	return token{symbol: l.source[start:l.at]}, nil
}

func (l *whenLexer) word() (token, error) {
	text := l.read(isWordRune)
	if text.parts == nil {
		first, _ := utf8.DecodeRuneInString(text.source)
		_, isNumber := parseNumber(text.source)
		switch {
		case text.source == "in" || text.source == "IN":
			return token{symbol: "in"}, nil
		case !isNumber && (!unicode.IsLetter(first) || strings.Contains(text.source, ".")):
			return token{}, fmt.Errorf("%s is neither a number nor a word: put it in quotes", excerpt(text.source))
		}
	}
	return token{operand: operand{bare, text}}, nil
}

func (l *whenLexer) enclosed(f form, closes func(rune) bool) (token, error) {
	l.at++
	text := l.read(func(r rune) bool { return !closes(r) })
	if l.at == len(l.source) {
		return token{}, errors.New("a string is not closed (either kind of quote ends one)")
	}
	l.at++
	return token{operand: operand{f, text}}, nil
}

// read takes tags and matching characters. A backslash takes the next character whatever it is.
func (l *whenLexer) read(match func(rune) bool) *Text {
	var parts []part
	var literal []byte
	for escaped := false; l.at < len(l.source); {
		if tag, ok := l.tags[l.at]; ok {
			if len(literal) > 0 {
				parts = append(parts, part{source: string(literal)})
			}
			parts, literal, escaped = append(parts, tag), nil, false
			l.at += len(tag.source)
			continue
		}
		r, size := utf8.DecodeRuneInString(l.source[l.at:])
		if !escaped && r != '\\' && !match(r) {
			break
		}
		if escaped = r == '\\' && !escaped; !escaped {
			literal = append(literal, l.source[l.at:l.at+size]...)
		}
		l.at += size
	}
	if parts == nil {
		return &Text{source: string(literal)}
	}
	if len(literal) > 0 {
		parts = append(parts, part{source: string(literal)})
	}
	return &Text{parts: parts}
}

func isQuote(r rune) bool { return r == '"' || r == '\'' }

func isWordRune(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '.'
}

func isSymbolRune(r rune) bool {
	return !isWordRune(r) && !isQuote(r) && !unicode.IsSpace(r) && !strings.ContainsRune("()[]", r)
}
