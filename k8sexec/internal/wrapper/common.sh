# What every plan needs. A plan is a script in ROOT/bin that sources this file.
# Applets are called through $bb, because the image may have no tools and any PATH.
set -o pipefail
root=${0%/bin/*}
run=$root/run
bb=$root/bin/busybox
signalled=false

# await CONTAINER EVENT returns once that container's wrapper has closed the FIFO named EVENT,
# which the kernel does for it if it is killed. Opening it for writing first keeps the open from
# blocking when that has already happened.
await() {
	until [ -e "$run/$1/begun" ]; do
		$signalled && return
		$bb sleep 0.1
	done
	(exec 3<>"$run/$1/$2" <"$run/$1/$2" 3>&- && exec $bb cat)
}
