# The steps that move artifacts. A failure ends the container, whose log then is the reason.
trap 'signalled=true; $patient || exit 143' TERM
patient=false

fail() {
	echo "$subject: $*" >&2
	exit 1
}

# copy ARGUMENT... runs rclone, and keeps its errors for cause. The shell waits in a way that a
# signal can interrupt.
copy() {
	rclone --log-level ERROR --log-format '' --retries 3 --low-level-retries 3 --contimeout 20s "$@" 2>"$run/errors" &
	until wait $!; do
		status=$?
		kill -0 $! 2>/dev/null || return $status
	done
}

cause() { $bb tail -n 1 "$run/errors"; }

# input NAME NUMBER OPTIONAL starts on an input artifact.
input() {
	subject="input artifact $1" item=$run/input$2 optional=$3
}

missing() { $optional || fail "$1 does not exist"; }

from_file() { $bb cp "$root/bin/$1" "$item" || fail "cannot be written"; }

# from_s3 REMOTE DESCRIPTION downloads an object, or all that have the prefix.
from_s3() {
	copy copyto --error-on-no-transfer -- "$1" "$item"
	case $? in
	0) ;;
	9) missing "$2" ;;
	*) fail "$(cause)" ;;
	esac
}

# from_http URL OPTION...
from_http() {
	url=$1
	shift
	copy copyurl "$@" -- "$url" "$item" && return
	case $(cause) in
	*"404 Not Found"*) missing "the file at its URL" ;;
	*) fail "$(cause)" ;;
	esac
}

is_tar() { [ "$($bb gunzip -c <"$1" | $bb head -c 262 | $bb tail -c 5 | $bb tr -d '\0')" = ustar ]; }
untar() { $bb gunzip -c <"$1" | $bb tar -xof - -C "$2"; }
unzip() { $bb unzip -qo "$1" -d "$2"; }

# unpack METHOD replaces an archive by its content, or by its only entry. Busybox drops "../" from
# names, and creates links last, so that nothing is written outside the directory.
unpack() {
	[ -f "$item" ] || return
	[ "$1" != untar ] || is_tar "$item" 2>/dev/null || return
	$bb mkdir "$item.d" && "$1" "$item" "$item.d" && $bb rm "$item" || fail "cannot be unpacked"
	content=$item.d entries=0
	for entry in "$item.d"/* "$item.d"/.[!.]* "$item.d"/..?*; do
		[ -e "$entry" ] || [ -L "$entry" ] || continue
		only=$entry entries=$((entries + 1))
	done
	[ $entries != 1 ] || content=$only
	[ ! -L "$content" ] || fail "its archive holds only a symbolic link"
	$bb mv "$content" "$item" || fail "cannot be unpacked"
}

# set_mode ARGUMENT... runs chmod.
set_mode() {
	[ ! -e "$item" ] || $bb chmod "$@" "$item" || fail "cannot set its mode"
}

# place PATH moves the input onto one of the workflow's volumes.
place() {
	[ -e "$item" ] || return
	$bb mkdir -p "${1%/*}" && $bb cp -RTp "$item" "$1" 2>"$run/errors" || fail "cannot be written to its volume: $(cause)"
	$bb rm -rf "$item"
}

# outlast CONTAINER... waits until the containers have handed over their outputs. If the pod is
# being stopped, those are still stored for as long as its grace period lasts.
outlast() {
	patient=true
	for container; do await "$container" left; done
}

# upload NAME FILE REMOTE VERB stores an output, if it was handed over. VERB is for a directory.
upload() {
	subject="output artifact $1" item=$run/$2
	if [ "$4" = zip ] && [ -e "$item" ]; then
		copy archive create --metadata "$item" "$item.zip" || fail "$(cause)"
		item=$item.zip
	fi
	if [ -d "$item" ]; then
		copy "$4" --ignore-times -- "$item" "$3" || fail "$(cause)"
	elif [ -e "$item" ]; then
		copy copyto --no-check-dest -- "$item" "$3" || fail "$(cause)"
	fi
}
