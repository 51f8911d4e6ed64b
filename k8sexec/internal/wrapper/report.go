package wrapper

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// MaxOutput is the most bytes of one output. A longer result loses its start, and a longer
// parameter is an error.
const MaxOutput = 256 << 10

const (
	magic = "settle/1"
	// lineMark starts each line of a body that went to the log, and lineWidth characters follow.
	lineMark  = "::settle::"
	lineWidth = 76
	// maxBody is the size at which a kubelet rotates a log, so no longer body can be read.
	maxBody = 10 << 20
)

// ErrDamaged means that a report's body does not match its header.
var ErrDamaged = errors.New("the task's report is incomplete or does not match its checksum")

// Report is what the wrapper says as its container ends. Texts are as the command wrote them, with
// their final newline.
type Report struct {
	ExitCode int32
	// Signalled says that the container was told to stop before its command ended.
	Signalled  bool
	Result     *string
	Parameters map[string]string
	// Artifacts names those that were handed to the uploader.
	Artifacts []string
	// Message is the command's own termination message.
	Message string
	// Fault says why an output that exists could not be collected.
	Fault string
}

// Header is the part of a report that is always in the termination message:
//
//	settle/1 EXIT-CODE SIGNALLED LENGTH SHA-256 [BODY-IN-BASE64]
//
// SIGNALLED is true, false, or "other" after a signal that does not usually mean stop.
// The body is a series of records, each "KIND LENGTH NAME", a newline and that many bytes.
type Header struct {
	ExitCode  int32
	Signalled bool
	// Undisturbed says that no signal came at all. An image can make any one its stop signal.
	Undisturbed bool

	length int
	sum    string
	inline string
}

// ParseHeader reads a termination message. It reports false if the wrapper did not write it.
func ParseHeader(message string) (Header, bool) {
	fields := strings.Fields(message)
	if len(fields) < 5 || fields[0] != magic {
		return Header{}, false
	}
	code, codeErr := strconv.ParseInt(fields[1], 10, 32)
	length, lengthErr := strconv.Atoi(fields[3])
	header := Header{
		ExitCode: int32(code), Signalled: fields[2] == "true", Undisturbed: fields[2] == "false",
		length: length, sum: fields[4], inline: strings.Join(fields[5:], ""),
	}
	return header, codeErr == nil && lengthErr == nil && length >= 0
}

// LogLines is how many lines of the log hold the body: none if it is in the termination message.
func (h Header) LogLines() int {
	if h.inline != "" {
		return 0
	}
	return (base64.StdEncoding.EncodedLen(min(h.length, maxBody)) + lineWidth - 1) / lineWidth
}

// Inline returns the report whose body is in the termination message.
func (h Header) Inline() (Report, error) { return h.decode(h.inline) }

func (h Header) decode(encoded string) (Report, error) {
	report := Report{ExitCode: h.ExitCode, Signalled: h.Signalled}
	body, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(body) != h.length || checksum(body) != h.sum {
		return report, ErrDamaged
	}
	for rest := string(body); rest != ""; {
		line, after, _ := strings.Cut(rest, "\n")
		fields := strings.SplitN(line, " ", 3)
		if len(fields) != 3 {
			return report, ErrDamaged
		}
		length, err := strconv.Atoi(fields[1])
		if err != nil || length < 0 || length > len(after) {
			return report, ErrDamaged
		}
		report.set(fields[0], fields[2], after[:length])
		rest = after[length:]
	}
	return report, nil
}

func (r *Report) set(kind, name, value string) {
	switch kind {
	case "result":
		r.Result = &value
	case "parameter":
		if r.Parameters == nil {
			r.Parameters = map[string]string{}
		}
		r.Parameters[name] = value
	case "artifact":
		r.Artifacts = append(r.Artifacts, name)
	case "message":
		r.Message = value
	case "fault":
		r.Fault = strings.TrimSpace(name + ": " + value)
	}
}

// Encode returns what the wrapper would write in a pod of that many containers, init containers
// included: the termination message, and the end of the log, which is empty for a small report.
func (r Report) Encode(containers int) (message, log string) {
	body := r.body()
	message = fmt.Sprintf("%s %d %t %d %s", magic, r.ExitCode, r.Signalled, len(body), checksum(body))
	encoded := base64.StdEncoding.EncodeToString(body)
	if len(body) <= InlineLimit(containers) {
		return message + " " + encoded, ""
	}
	var lines strings.Builder
	for line := range slices.Chunk([]byte(encoded), lineWidth) {
		lines.WriteString(lineMark + string(line) + "\n")
	}
	return message, lines.String()
}

func (r Report) body() []byte {
	var body bytes.Buffer
	record := func(kind, name, value string) { fmt.Fprintf(&body, "%s %d %s\n%s", kind, len(value), name, value) }
	if r.Result != nil {
		record("result", "", (*r.Result)[max(0, len(*r.Result)-MaxOutput-1):])
	}
	for _, name := range slices.Sorted(maps.Keys(r.Parameters)) {
		value := r.Parameters[name]
		record("parameter", name, value[:min(len(value), MaxOutput+2)])
	}
	for _, name := range r.Artifacts {
		record("artifact", name, "")
	}
	if r.Message != "" {
		record("message", "", r.Message)
	}
	if r.Fault != "" {
		name, cause, _ := strings.Cut(r.Fault, ": ")
		record("fault", name, cause)
	}
	return body.Bytes()
}

// InlineLimit is the longest body that fits the termination message in a pod of that many
// containers. The kubelet shares 12 KiB among them, and among any that are added later.
func InlineLimit(containers int) int {
	const shared, injected, header = 12 << 10, 3, 128
	return max(0, (shared/(containers+injected)-header)/4*3)
}

func checksum(body []byte) string { return fmt.Sprintf("%x", sha256.Sum256(body)) }
