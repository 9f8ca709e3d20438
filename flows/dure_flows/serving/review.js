const VERDICTS = { accept: "Accepted.", reject: "Rejected.", skip: "Skipped." };
let key = null, busy = false, stale = false, counting = false;

const who = () => ({ reviewer: $("name").value, kind: $("kind").value || null });

// While a step is under way, keys do nothing: they would answer a question that no one has seen.
async function step(route, body = {}, said = "") {
  if (busy) return;
  busy = true;
  try {
    const shown = await ask(route, { ...who(), ...body });
    key = shown.key;
    $("entry").hidden = true;
    $("desk").hidden = false;
    $("problem").textContent = "";
    $("last").textContent = shown.said ?? said;
    $("question").innerHTML = shown.html;
    $("whole").hidden = !shown.cut;
    for (const verdict in VERDICTS) $(verdict).disabled = !key;
    if (document.activeElement !== $("kind")) $("question").focus({ preventScroll: true });
    scrollTo(0, 0);
    $("question").querySelector("p mark[data-evidence]")?.scrollIntoView({ block: "nearest" });
  } finally {
    busy = false;
  }
  count();
}

// Counting goes through every answer, so the next question does not wait for it.
async function count() {
  stale = true;
  if (counting) return;
  counting = true;
  try {
    while (stale) {
      stale = false;
      const began = performance.now();
      showCounts(await ask("progress", who()));
      await new Promise((resolve) => setTimeout(resolve, 4 * (performance.now() - began)));
    }
  } finally {
    counting = false;
  }
}

function showCounts({ reviewer, accept, reject, skip, left, acceptance_rate: rate, kappa, disputed }) {
  const shown = (number) => number.toLocaleString("en");
  Object.assign($("bar"), { max: accept + reject + skip + left || 1, value: accept + reject + skip });
  $("progress").textContent = `${reviewer}: ${shown(accept + reject)} answered, ${shown(skip)} skipped, ${shown(left)} left`;
  $("standing").textContent =
    `Everyone, on the questions that you have answered: acceptance rate ${rate === null ? "–" : Math.round(100 * rate) + "%"}, ` +
    `Fleiss kappa ${kappa?.toFixed(2) ?? "–"}, ${shown(disputed)} disputed`;
  $("unskip").hidden = !skip || Boolean(key);
}

$("entry").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.reviewer = $("name").value;
  step("next");
});
$("kind").addEventListener("change", () => step("next"));
for (const verdict in VERDICTS) $(verdict).onclick = () => step("answer", { key, verdict }, VERDICTS[verdict]);
$("undo").onclick = () => step("undo");
$("whole").onclick = () => step("whole", { key });
$("unskip").onclick = () => step("unskip");
document.addEventListener("keydown", (event) => {
  if ($("desk").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const letter = /^[a-z]$/i.test(event.key) ? event.key : event.code.replace("Key", ""); // also on a Cyrillic keyboard
  const button = [...$("keys").children].find((own) => own.ariaKeyShortcuts === letter.toLowerCase());
  if (!button) return;
  event.preventDefault();
  button.click();
});
$("name").value = sessionStorage.reviewer ?? "";
if ($("name").value && !$("token")) step("next");
