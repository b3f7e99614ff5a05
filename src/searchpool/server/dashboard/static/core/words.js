// What the API's codes mean to a user.

import { number } from "./format.js";
import { t } from "./i18n.js";

/** A key's state: how grave it is, its name, and what can be done about it. */
export function keyState({ state, reason }) {
  const [tone, label, advice] = {
    ready: ["good", t("Ready")],
    busy: ["good", t("Busy")],
    off: ["idle", t("Not in use")],
    rate_limit: ["warn", t("Rate-limited"), t("It returns by itself. If this happens often, lower its rate.")],
    outage: ["warn", t("Failing"), t("It is tried again by itself. If this lasts, check the network and the proxy.")],
    quota: ["bad", t("Out of credits"), t("Top it up and test it, or add another key.")],
    allowance: ["bad", t("Held back"), t("It has reached a monthly cap. Raise that, or wait for next month.")],
    bad_key: ["bad", t("Key refused"), t("Replace its secret with one that the vendor accepts.")],
    config: ["bad", t("No usable secret"), t("Enter its secret, or delete it.")],
  }[reason ?? state];
  return { tone, label, advice };
}

export function learnedRate({ learned_rpm }) {
  return t("{rpm} a minute, learned from the vendor's 429s. It rises again by itself.", { rpm: number(learned_rpm) });
}

export function attemptCodes() {
  return {
    OK: ["good", t("Answered")],
    RATE_LIMIT: ["warn", t("Rate-limited")],
    QUOTA_EXHAUSTED: ["bad", t("Out of credits")],
    BAD_KEY: ["bad", t("Key refused")],
    BAD_REQUEST: ["warn", t("Request refused")],
    TIMEOUT: ["warn", t("Timed out")],
    ERROR: ["bad", t("Failed")],
    CREDENTIAL_MISSING: ["bad", t("No secret")],
    KEY_RESOLVE_FAILED: ["bad", t("Malformed secret")],
    CANCELLED: ["idle", t("Cancelled")],
  };
}

export function attemptCode(code) {
  const [tone, label] = attemptCodes()[code] ?? ["idle", code];
  return { tone, label };
}

/** Why no search gets through, and the next step. */
export function failure(reason) {
  return {
    busy: t("Every key is at a rate limit. Wait a moment, or add keys of other accounts."),
    quota: t("Every key has run out of credits. Top one up, or add another key."),
    bad_key: t("The vendor refuses the key. Replace its secret."),
    outage: t("The providers are failing or cannot be reached. Check the network and the proxy."),
    config: t("No key can be used. Add one, or turn a provider on."),
    request: t("The request was refused. Change it and try again."),
  }[reason];
}

/** When the keyless tiers serve, by the `keyless` setting. */
export function keylessMode(mode) {
  return {
    auto: t("Keyless tiers serve only while no key is set up."),
    fallback: t("Keyless tiers serve whenever no key can."),
    off: t("Keyless tiers are never used unless you add one."),
  }[mode];
}

export function origin({ origin, variable }) {
  return {
    credentials: t("{variable} in credentials.env", { variable }),
    environment: t("{variable} in the environment", { variable }),
    config: t("Written in config.toml"),
    none: variable,
  }[origin];
}

/** The name of a setting, or of a field of a key. One that is not listed is named by its schema. */
export function settingLabel(name, schema) {
  return t(LABELS[name] ?? schema.title[0] + schema.title.slice(1).toLowerCase());
}

const LABELS = {
  strategy: "Key strategy",
  provider_priority: "Provider order",
  fetch_priority: "Reader order",
  language_priority: "Order by language",
  default_provider: "Pinned provider",
  allowed_fails: "Failures before a rest",
  cooldown_ms: "Cooldown",
  retry_after_fallback_ms: "Wait after a rate limit",
  request_timeout_ms: "Attempt timeout",
  deadline_ms: "Search deadline",
  max_wait_ms: "Wait for a free key",
  usage_cache_ms: "Quota refresh interval",
  quota_reserve_credits: "Credit reserve",
  quota_exhausted_cooldown_ms: "Longest rest of a spent key",
  max_snippet_chars: "Snippet length",
  pay_for_content: "Pay to read results",
  cache_ttl_ms: "Cache lifetime",
  cache_max_mb: "Cache size in MB",
  hedge: "Hedge slow attempts",
  state_url: "Shared state",
  idle_exit_ms: "Exit when idle",
  max_in_flight: "Requests at once",
  base_url: "Endpoint",
  max_monthly_cost: "Most to pay in a month",
  keyless: "Keyless tiers",
  mcp_url: "Keyless endpoint",
  id: "Name",
  api_key_env: "Variable",
  endpoint_env: "Endpoint's variable",
  rpm: "Requests a minute",
  qps: "Requests a second",
  domains: "Private domains",
  monthly_cost: "Cost in a month",
  monthly_budget: "Requests a month",
  auth_level: "Authority level",
  safesearch: "Safe search",
};
