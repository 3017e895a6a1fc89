// What the broker answers with, as far as the console reads it. Only the type checker loads this file.

export interface Visit {
  root: HTMLElement;
  /** The parts of the address after the page's own. */
  path: string[];
  query: URLSearchParams;
  /** Aborted when the user leaves the page. */
  signal: AbortSignal;
}

export interface Identity {
  secured: boolean;
  admin: boolean;
  subject?: string | null;
}

export interface EventType {
  name: string;
  attributes: { name: string; type: string }[];
  key?: string[] | null;
  extends?: string | null;
}

export interface CloudEvent {
  id: string;
  source: string;
  type: string;
  time: string;
  data: Record<string, unknown> | null;
  partitionkey?: string;
  retracts?: "key" | "all";
  change?: "upsert" | "remove" | "reset";
}

export interface Notice {
  notice: string;
  cursor?: string;
  message?: string;
  fatal?: boolean;
}

export interface Source {
  name: string;
  kind: string;
  home: string;
  available: boolean;
  incarnation: string;
  last: number;
  last_append: string | null;
  bytes: number;
  connected: boolean | null;
  types: string[];
}

export interface Reader {
  name: string;
  owner: string;
  state: string;
  lag_seconds: number;
  last_error: string | null;
}

export interface Subscription extends Reader {
  type?: string;
  filter?: string | null;
  ordered?: string;
  ack_wait?: string;
  max_attempts?: number;
  sink?: Record<string, { url: string }> | null;
  pending: number;
  pending_exact: boolean;
  in_flight: number;
  dead: number;
}

export interface Letter {
  id: string;
  source: string;
  attempts: number;
  reason: string;
  time: string;
  event: CloudEvent | null;
}

export interface View extends Reader {
  query?: string;
  ready: boolean;
  late: number;
  state_bytes: number;
  watermark: string | null;
}

export interface Verdict {
  verdict?: string;
  streams?: { id: string; useful: boolean }[];
}

export interface ActiveDocument extends View, Verdict {
  xml?: string;
  pattern?: string | null;
  select?: string | null;
  for_each?: string | null;
  instances?: { open: number; true: number; false: number };
}

export interface Network {
  name: string;
  brokers: { name: string; url: string; state: string }[];
  links: { peer: string; open: boolean; events_sent: number; events_received: number }[];
}

export interface Explanation {
  rendezvous: string[];
  sources: { source: string; home: string; reachable: boolean; route: string[]; republishers?: string[] }[];
  pruned: { source: string; predicates: string[] }[];
  without_log: string[];
}

export interface Overview {
  time: string;
  network: Network;
  sources: Source[];
  types: EventType[];
  subscriptions: Subscription[];
  views: View[];
  documents: ActiveDocument[];
  /** The types that each view and document reads. */
  inputs: Record<string, string[]>;
}

export interface Login {
  host: string;
  port: number;
  database: string;
  user: string;
  password: string;
  sslmode: string;
}

export interface Rule {
  name: string;
  relation: string;
  event: string;
  condition: string | null;
  enabled: boolean;
  priority: number;
  active_during: string | null;
  action: string | null;
  action_timing: string;
  on_error: string;
  on_replica: boolean;
  watch: boolean;
  state: string;
  problem: string | null;
  fix: string | null;
  /** Its text with the names that tables and columns have now. */
  today: { condition: string | null; action: string | null; sources: Record<string, string> | null };
  notifications: { type: string; source: string; retracts: boolean }[];
}

export interface StoredType {
  name: string;
  attributes: string;
  key: string[] | null;
  extends: string | null;
  publishes: string | null;
  snapshot: string | null;
  inferred: boolean;
  definition: EventType;
}

export interface Store {
  source: string;
  rules: Rule[];
  types: StoredType[];
  tables: { name: string; columns: { name: string; quoted: string; type: string }[] }[];
}

export type Change = Record<string, unknown>;

export interface Outcome {
  sql: string;
  committed: boolean;
  types?: EventType[];
  error?: { message: string; detail?: string | null; hint?: string | null };
}
