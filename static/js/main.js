// Each module listens on the document for its own data attributes, so content that htmx swaps in needs no set-up.
import "./confirm.js";
import "./copy.js";
import "./entries.js";
import "./filter.js";
import "./forms.js";
import "./jump.js";
import "./keys.js";
import "./matrix.js";
import "./progress.js";
import "./references.js";
import "./requests.js";
import "./rows.js";
import "./scrolling.js";
import "./sections.js";
import "./selection.js";
import "./shortcuts.js";
import "./times.js";
import "./tables.js"; // After the times, whose length it must allow for.
import "./toggles.js";
