"""From a finding to the edits that would mend it, and the replay that proves them."""
