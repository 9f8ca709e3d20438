const $ = (id) => document.getElementById(id);

// The server's answer. If there is none, the page says why and this throws.
async function ask(route, body) {
  const token = $("token")?.value.trim();
  try {
    const reply = await fetch(route, {
      method: "POST",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: JSON.stringify(body),
    }).catch(() => Promise.reject(Error("The server does not answer. Start it again, and repeat your last step.")));
    const answer = await reply.json().catch(() => ({ detail: `The server failed with status ${reply.status}.` }));
    if (!reply.ok) throw Error(answer.detail[0].msg ?? answer.detail);
    return answer;
  } catch (error) {
    $("problem").textContent = error.message;
    throw error;
  }
}
