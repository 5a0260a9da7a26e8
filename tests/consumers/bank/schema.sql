create table accounts (name text primary key, balance integer not null);
create table transfers (id serial primary key, amount integer, made_at timestamptz default now());
create table entries (id uuid primary key default gen_random_uuid(), transfer integer references transfers, account text);
create table outbox (id bigint generated always as identity primary key, event jsonb, sent_at timestamptz);
create table inbox (id text primary key, at date default current_date);
create table loose_inbox (id text);
create table latest (id text);
insert into latest values ('');
insert into accounts values ('ada', 100), ('bo', 100), ('cy', 100);
