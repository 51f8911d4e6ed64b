package shared

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const lease = 30 * time.Second

func beat(t *testing.T, r *Roster, now time.Time) []string {
	gone, err := r.Beat(t.Context(), now)
	require.NoError(t, err)
	return gone
}

func TestRosterFindsTheDeadWithinTheLeaseWhateverTheClocksSay(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		records, now := newRecords(), epoch
		a, b := NewRoster(records, "ns", "a", lease), NewRoster(records, "ns", "b", lease)
		for range 20 {
			now = now.Add(a.Interval())
			assert.Empty(t, beat(t, a, now))
			assert.Empty(t, beat(t, b, now.Add(skew)))
		}
		assert.True(t, a.Has("b"))

		died := now
		for len(beat(t, a, now)) == 0 {
			now = now.Add(a.Interval())
			require.Less(t, now.Sub(died), lease)
		}
		assert.Equal(t, []string{"b"}, beat(t, a, now))
		assert.False(t, a.Has("b"))

		assert.Empty(t, beat(t, b, now.Add(skew)), "an engine that was paused suspects nobody")
		assert.Empty(t, beat(t, a, now), "and is alive again")
	}
}

func TestRosterSuspectsNobodyAfterAnOutage(t *testing.T) {
	records := newRecords()
	a, b := NewRoster(records, "ns", "a", lease), NewRoster(records, "ns", "b", lease)
	beat(t, b, epoch)
	beat(t, a, epoch)
	assert.Empty(t, beat(t, a, epoch.Add(time.Hour)))
}

func TestRosterKeepsNothingOfThoseWhoAreGone(t *testing.T) {
	records := newRecords()
	a := NewRoster(records, "ns", "a", lease)
	beat(t, NewRoster(records, "ns", "dead", lease), epoch)
	for now := epoch; now.Sub(epoch) < 21*lease; now = now.Add(a.Interval()) {
		beat(t, a, now)
	}
	require.NoError(t, a.Leave(t.Context()))
	assert.Empty(t, records.records)
}
