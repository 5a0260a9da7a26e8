create table stock (sku integer primary key, quantity integer not null, updated_at timestamptz);
create table orders (
    id bigserial primary key,
    number text not null,
    sku integer not null references stock,
    count integer not null,
    status text not null
);
create table inbox (event text primary key, received_at timestamptz not null default now());

insert into stock values (17, 100), (18, 40);
