// The Costs tab: a choice of period and profile above the page that render/page.py draws.
(() => {
  const { React, fetchJSON, useI18n } = window.__HERMES_PLUGIN_SDK__;
  const { createElement: element, useEffect, useRef, useState } = React;

  // The latest answer, and whether a newer one is on its way.
  function useContent(days, profile, locale) {
    const [state, setState] = useState({ content: {}, busy: true });
    useEffect(() => {
      let wanted = true;
      const show = (answer) => {
        // After an error the choices stay, so that another can be made.
        if (wanted) setState((old) => ({ content: { choices: old.content.choices, ...answer }, busy: false }));
      };
      setState((old) => ({ ...old, busy: true }));
      fetchJSON(`/api/plugins/hermes-cost/costs?${new URLSearchParams({ days, profile, locale })}`)
        .then(show, (error) => show({ error: error.message }));
      return () => { wanted = false; };
    }, [days, profile, locale]);
    return state;
  }

  // The server has escaped every name. A shadow root keeps the page's styles and the dashboard's apart.
  function Page({ html }) {
    const host = useRef(null);
    useEffect(() => {
      const root = host.current.shadowRoot || host.current.attachShadow({ mode: "open" });
      root.innerHTML = html;
    }, [html]);
    return element("div", { ref: host, className: "hermes-cost-page" });
  }

  function Choices({ choices, days, setDays, profile, setProfile }) {
    const buttons = choices.periods.map(({ value, label }) =>
      element("button", { key: value, "aria-pressed": value === days, onClick: () => setDays(value) }, label));
    const options = choices.profiles.map(({ value, label }) => element("option", { key: value, value }, label));
    const onChange = (event) => setProfile(event.target.value);
    return element("div", { className: "hermes-cost-choices" },
      element("div", { role: "group" }, buttons),
      element("select", { value: profile, onChange, "aria-label": choices.profileLabel }, options));
  }

  function CostsTab() {
    const [days, setDays] = useState("30");
    const [profile, setProfile] = useState("");
    const { content, busy } = useContent(days, profile, useI18n().locale);
    const { choices, error, html } = content;
    return element("div", { className: "hermes-cost", "aria-busy": busy },
      choices && element(Choices, { choices, days, setDays, profile, setProfile }),
      error && element("p", { role: "alert" }, error),
      html && element(Page, { html }),
      !error && !html && element("progress"));
  }

  window.__HERMES_PLUGINS__.register("hermes-cost", CostsTab);
})();
