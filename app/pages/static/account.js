import { act, api, draw } from "./page.js";

export default function account({ element, server }) {
  async function show(fresh) {
    const { name } = await api("GET", "/account");
    await draw(element, server.account, { name, tokens: name ? await api("GET", "/tokens") : [], fresh });
  }

  act(element, {
    add: async (form) => show((await api("POST", "/tokens", Object.fromEntries(new FormData(form)))).token),
    revoke: (button) => api("DELETE", `/tokens/${button.value}`).then(() => show()),
  });
  show();
}
