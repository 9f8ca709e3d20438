$("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  $("problem").textContent = $("model").textContent = $("result").textContent = "";
  $("send").disabled = true;
  try {
    const answer = await ask("view", { documents: [{ id: "Your text", text: $("text").value }] });
    $("result").innerHTML = answer.html;
    $("model").textContent = `By ${answer.model}`;
  } finally {
    $("send").disabled = false;
  }
});
$("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("send").click();
});
