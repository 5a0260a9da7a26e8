create table balances (key text primary key, total int not null);
create table credits (id text primary key);
