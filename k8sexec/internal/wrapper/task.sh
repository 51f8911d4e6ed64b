# The steps around a task's command. report.go describes what they write.
#
# Descriptors 5 and 6 are the command's output and errors, 7 and 8 are the FIFOs that other
# containers await, and 9 brings the command's process ID, if it starts, and then its exit code.
pid= pending= interrupted= taps= keeper= streams=0 code=0 heard=false stopped=false whole=true

# forward SIGNAL passes a signal on to the command, or keeps it until the command has started.
forward() {
	interrupted=true pending=$1
	case $1 in
	TERM | INT | QUIT | HUP) signalled=true heard=true ;;
	*) $signalled || heard=other ;;
	esac
	[ -z "$pid" ] || kill -"$1" "$pid"
}

# take_over handles signals, because process 1 gets none that it does not handle. It also leaves the
# container's log to the command alone.
take_over() {
	for signal in TERM INT QUIT HUP USR1 USR2 WINCH; do trap "forward $signal" $signal; done
	exec 5>&1 6>&2 >/dev/null 2>&1
}

# begin CONTAINER TERMINATION-MESSAGE-PATH INLINE-LIMIT
begin() {
	take_over
	dir=$run/$1 message=$2 inline=$3
	$bb mkdir -m 777 "$dir" && $bb mkfifo -m 666 "$dir/ran" "$dir/left" || give_up 1
	exec 7<>"$dir/ran" 8<>"$dir/left"
	true >"$dir/body" >"$dir/begun" || give_up 1
}

# give_up CODE ends the container with no report, so that no part of a value is taken for the whole.
give_up() {
	echo "its outputs could not be written whole: the disk that holds $run may be full" >"$message"
	exit "$1"
}

# after CONTAINER ends this container unless that one succeeds.
after() {
	await "$1" ran
	if $signalled; then
		code=143 stopped=true
	elif [ ! -e "$run/$1/succeeded" ]; then
		code=64
		echo "dependency $1 did not succeed" >"$message"
	else
		return
	fi
	report
}

# tap DESCRIPTOR FILE also appends to FILE what the command writes there.
tap() {
	streams=$((streams + 1))
	$bb mkfifo "$dir/stream$streams" || give_up 1
	$bb tee -a "$2" <"$dir/stream$streams" >&"$1" 5>&- 6>&- 7>&- 8>&- &
	taps="$taps $!"
	eval "exec $1>\"\$dir/stream\$streams\""
}

# keep_result BYTES keeps at most that much of the standard output. It is tail that does so, because
# head would stop reading, and so kill a command that prints more.
keep_result() {
	$bb mkfifo "$dir/stdout" && true >"$dir/result" || give_up 1
	$bb tail -c "$1" <"$dir/stdout" >"$dir/result" 5>&- 6>&- 7>&- 8>&- &
	keeper=$!
	tap 5 "$dir/stdout"
}

# keep_log NUMBER keeps all output as that artifact.
keep_log() {
	tap 5 "$dir/artifact$1"
	tap 6 "$dir/artifact$1"
}

# patiently BUILTIN... runs read or wait again whenever a signal interrupts it.
patiently() {
	until interrupted=false && "$@"; do $interrupted || return; done
}

# is_name TEXT succeeds if the shell can have a variable of that name.
is_name() {
	case $1 in '' | [0-9]* | *[!A-Za-z0-9_]*) return 1 ;; esac
}

# become COMMAND... replaces this subshell by the command, in the environment that the container was
# given. No value is ever an argument of a program, because audit logs record those.
become() {
	set -- "$bb" setsid -- "$@"
	# Busybox passes on names such as a.b by itself. Debian's build drops them, but runs env within
	# the shell.
	if [ "$(PATH=/dev/null command -v env)" = env ]; then
		while IFS= read -r -d '' variable; do
			is_name "${variable%%=*}" || set -- "$variable" "$@"
		done </proc/$$/environ
		set -- env -- "$@"
	fi
	# The rest wait in the parameters, since exporting one could change a variable of this script.
	set -- = "$@"
	while IFS= read -r -d '' variable; do
		! is_name "${variable%%=*}" || set -- "$variable" "$@"
	done </proc/$$/environ
	unset PATH PWD OLDPWD SHLVL
	while [ "$1" != = ]; do
		export "$1"
		shift
	done
	shift
	exec "$@" >&5 2>&6 5>&- 6>&-
}

# launch COMMAND... runs the command to its end. Process substitution starts it, because "&" would
# make it ignore INT and QUIT. It leads its own session, as process 1 would.
launch() {
	exec 9< <(
		exec 7>&- 8>&-
		(read -r self rest </proc/self/stat && echo "$self" && become "$@")
		echo "exit $?"
	)
	group= code=137
	while patiently read -r line <&9; do
		case $line in "exit "*) code=${line#* } && break ;; esac
		group=$line pid=$line
		[ -z "$pending" ] || forward "$pending"
	done
	pid= pending= stopped=$heard
	exec 9<&-
}

# kill_group kills the command's process group. A command that could not be started has none.
kill_group() {
	[ -z "$group" ] || kill -KILL -"$group"
}

# pause SECONDS sleeps, unless a signal comes.
pause() {
	$bb sleep "$1" 5>&- 6>&- 7>&- 8>&- &
	wait $!
}

# execute TRIES PAUSE COMMAND... runs the command until it succeeds or its tries are used.
execute() {
	tries=$1 seconds=$2
	shift 2
	launch "$@"
	while [ "$code" != 0 ] && [ $((tries -= 1)) -gt 0 ] && ! $signalled; do
		pause "$seconds"
		$signalled || launch "$@"
	done
	drain
	[ "$code" != 0 ] || true >"$dir/succeeded" || whole=false
	exec 7>&-
}

# sidecar CONTAINER COMMAND... runs the command once in the life of the pod. The kubelet restarts a
# sidecar that exits, so this idles until it is told to stop, and then exits with the command's code.
sidecar() {
	take_over
	dir=$run/$1
	shift
	if [ -d "$dir" ]; then # A probe or the kernel killed the container, and the kubelet restarted it.
		read -r code <"$dir/code" || code=137
	else
		$bb mkdir "$dir" 2>&6 || exit
		launch "$@"
		kill_group
		echo "$code" >"$dir/code"
	fi
	while [ $heard = false ]; do pause 10; done
	exit "$code"
}

# kill_writers kills the processes that the command left behind, and that hold a tap's input open.
kill_writers() {
	kill_group
	for descriptor in /proc/[0-9]*/fd/*; do
		process=${descriptor#/proc/} process=${process%%/*}
		case "$taps " in *" $process "*) continue ;; esac
		for stream in "$dir"/stream*; do
			[ ! "$descriptor" -ef "$stream" ] || kill -KILL "$process"
		done
	done
}

# drain waits until the taps have copied all that the command wrote. A tap that fails, or that must
# be killed, has left its copy incomplete.
drain() {
	exec 5>&- 6>&-
	[ -n "$taps" ] || return
	(
		for seconds in 1 1 8; do $bb sleep $seconds && kill_writers; done
		$bb sleep 50 && kill -KILL $taps
	) 7>&- 8>&- &
	for process in $taps $keeper; do
		patiently wait "$process" || whole=false
	done
	kill -KILL $!
	[ -z "$keeper" ] || record result '' "$dir/result"
}

# record KIND NAME FILE adds a record to the report.
record() {
	{ echo "$1 $($bb wc -c <"$3") $2" && $bb cat "$3"; } >>"$dir/body" || whole=false
}

# parameter NAME PATH BYTES reports the start of a file, if it can be read.
parameter() {
	[ -f "$2" ] && [ -r "$2" ] || return
	if $bb head -c "$3" <"$2" >"$dir/value" 2>"$dir/fault"; then
		record parameter "$1" "$dir/value"
	elif [ -s "$dir/fault" ]; then
		record fault "output parameter $1" "$dir/fault"
	else
		whole=false
	fi
}

# report hands the report to the reporter, and exits. It writes the termination message last, so that
# the command cannot replace it.
report() {
	if [ -s "$message" ]; then
		$bb head -c 1024 "$message" >"$dir/value" && record message '' "$dir/value"
	fi
	$whole && true >"$dir/reported" || give_up "$code"
	[ ! -p "$run/.wake" ] || echo 1<>"$run/.wake"
	length=$($bb wc -c <"$dir/body") sum=$($bb sha256sum <"$dir/body") body=
	[ "$length" -gt "$inline" ] || body=$($bb base64 -w 0 "$dir/body")
	printf %s "settle/1 $code $stopped $length ${sum%% *} $body" >"$message"
	exit "$code"
}
