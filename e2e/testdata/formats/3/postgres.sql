SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.bonafide_attempts (
    seq bigint NOT NULL,
    destination text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    started_at timestamp with time zone,
    nanoseconds bigint NOT NULL,
    status integer,
    error text,
    replay boolean NOT NULL,
    response bytea
)
WITH (autovacuum_vacuum_scale_factor='0.05');
CREATE TABLE public.bonafide_backlog (
    seq bigint NOT NULL,
    destination text NOT NULL COLLATE pg_catalog."C",
    endpoint text NOT NULL COLLATE pg_catalog."C",
    lane smallint NOT NULL,
    due_at timestamp with time zone NOT NULL,
    envelope text COLLATE pg_catalog."C",
    created_at timestamp with time zone NOT NULL,
    behind bigint
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE public.bonafide_claims (
    endpoint text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    token bigint NOT NULL,
    held_until timestamp with time zone NOT NULL
);
CREATE TABLE public.bonafide_counts (
    id bigint NOT NULL,
    endpoint text NOT NULL,
    payload text NOT NULL,
    key_id text NOT NULL,
    deliveries jsonb NOT NULL,
    events bigint NOT NULL
);
ALTER TABLE public.bonafide_counts ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.bonafide_counts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.bonafide_deliveries (
    seq bigint NOT NULL,
    destination text NOT NULL COLLATE pg_catalog."C",
    endpoint text NOT NULL COLLATE pg_catalog."C",
    "position" integer NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    reached boolean NOT NULL,
    replay boolean NOT NULL,
    turn bigint NOT NULL,
    since timestamp with time zone,
    retry_at timestamp with time zone,
    failures bigint NOT NULL,
    tries bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_analyze_scale_factor='0.02');
CREATE TABLE public.bonafide_events (
    seq bigint NOT NULL,
    endpoint text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    envelope text COLLATE pg_catalog."C",
    envelope_status text,
    test_mode boolean NOT NULL,
    size bigint NOT NULL,
    signed_by text[] NOT NULL COLLATE pg_catalog."C",
    created_at timestamp with time zone,
    received_at timestamp with time zone,
    touched_at timestamp with time zone,
    duplicates bigint NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    payload text NOT NULL COLLATE pg_catalog."C",
    key_id text
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_analyze_scale_factor='0.02');
CREATE TABLE public.bonafide_forgotten (
    seq bigint NOT NULL
);
CREATE TABLE public.bonafide_leases (
    seq bigint NOT NULL,
    destination text NOT NULL COLLATE pg_catalog."C",
    endpoint text NOT NULL COLLATE pg_catalog."C",
    envelope text COLLATE pg_catalog."C",
    token bigint NOT NULL,
    held_until timestamp with time zone NOT NULL
);
CREATE TABLE public.bonafide_payloads (
    seq bigint NOT NULL,
    external_id_hash text COLLATE pg_catalog."C",
    vault bytea NOT NULL,
    payload bytea NOT NULL
)
WITH (toast_tuple_target='8160', autovacuum_vacuum_scale_factor='0.05');
ALTER TABLE ONLY public.bonafide_payloads ALTER COLUMN payload SET STORAGE EXTERNAL;
CREATE SEQUENCE public.bonafide_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE public.bonafide_settings (
    key text NOT NULL COLLATE pg_catalog."C",
    value bytea NOT NULL
);
CREATE TABLE public.bonafide_versions (
    version integer NOT NULL
);
INSERT INTO public.bonafide_attempts VALUES (1, 'app', 1, '2027-01-02 09:12:27.15837+00', 1123566, 204, NULL, false, NULL);
INSERT INTO public.bonafide_attempts VALUES (2, 'app', 1, '2027-01-02 09:12:27.165133+00', 435516, 500, NULL, false, '\x538c1d4d629a6d87f88a228655e20bd3a88dbda6c9a3538cd83704e5561c4ba3f4cdd32049e8557939b889c92aca7261410c3ffed284');
INSERT INTO public.bonafide_attempts VALUES (3, 'app', 1, '2027-01-02 09:12:27.170758+00', 343359, 204, NULL, false, NULL);
INSERT INTO public.bonafide_backlog VALUES (4, 'app', 'default', 0, '2027-01-02 15:28:00.748219+00', 'env_evt_encrypted', '2027-01-01 10:00:00+00', NULL);
INSERT INTO public.bonafide_backlog VALUES (5, 'app', 'default', 0, '2027-01-02 15:28:00.748219+00', NULL, '2027-01-02 09:12:27.41521+00', NULL);
INSERT INTO public.bonafide_counts OVERRIDING SYSTEM VALUE VALUES (1, 'default', 'held', '2f186911', '{"app": "pending"}', 2);
INSERT INTO public.bonafide_counts OVERRIDING SYSTEM VALUE VALUES (2, 'default', 'held', '', '{"app": "delivered"}', 1);
INSERT INTO public.bonafide_counts OVERRIDING SYSTEM VALUE VALUES (3, 'default', 'held', '', '{"app": "failed"}', 1);
INSERT INTO public.bonafide_counts OVERRIDING SYSTEM VALUE VALUES (4, 'default', 'erased', '', '{"app": "delivered"}', 1);
INSERT INTO public.bonafide_deliveries VALUES (1, 'app', 'default', 0, 'delivered', true, false, 1, '2027-01-02 09:12:27.153732+00', NULL, 0, 1);
INSERT INTO public.bonafide_deliveries VALUES (2, 'app', 'default', 0, 'failed', false, false, 1, '2027-01-02 09:12:27.164459+00', NULL, 0, 1);
INSERT INTO public.bonafide_deliveries VALUES (3, 'app', 'default', 0, 'delivered', true, false, 1, '2027-01-02 09:12:27.170267+00', NULL, 0, 1);
INSERT INTO public.bonafide_deliveries VALUES (4, 'app', 'default', 0, 'pending', false, false, 1, '2027-01-02 09:12:27.345961+00', NULL, 0, 0);
INSERT INTO public.bonafide_deliveries VALUES (5, 'app', 'default', 0, 'pending', false, false, 1, '2027-01-02 09:12:27.41521+00', NULL, 0, 0);
INSERT INTO public.bonafide_events VALUES (1, 'default', 'evt_delivered', 'envelope.completed', 'env_evt_delivered', 'completed', false, 264, '{972a6cf9}', '2027-01-01 10:00:00+00', '2027-01-02 09:12:27.153732+00', '2027-01-02 09:12:27.15837+00', 0, 'delivered', 'held', NULL);
INSERT INTO public.bonafide_events VALUES (2, 'default', 'evt_failed', 'envelope.completed', 'env_evt_failed', 'completed', false, 255, '{972a6cf9}', '2027-01-01 10:00:00+00', '2027-01-02 09:12:27.164459+00', '2027-01-02 09:12:27.165133+00', 0, 'failed', 'held', NULL);
INSERT INTO public.bonafide_events VALUES (3, 'default', 'evt_erased', 'envelope.completed', 'env_evt_erased', NULL, false, 0, '{972a6cf9}', '2027-01-01 10:00:00+00', '2027-01-02 09:12:27.170267+00', '2027-01-02 09:12:27.224365+00', 0, 'erased', 'erased', NULL);
INSERT INTO public.bonafide_events VALUES (4, 'default', 'evt_encrypted', 'envelope.completed', 'env_evt_encrypted', 'completed', false, 2264, '{972a6cf9}', '2027-01-01 10:00:00+00', '2027-01-02 09:12:27.345961+00', '2027-01-02 09:12:27.345961+00', 0, 'pending', 'held', '2f186911');
INSERT INTO public.bonafide_events VALUES (5, 'default', 'evt_journaled', '', NULL, NULL, false, 12, '{972a6cf9}', '2027-01-02 09:12:27.41521+00', '2027-01-02 09:12:27.41521+00', '2027-01-02 09:12:27.41521+00', 0, 'pending', 'held', '2f186911');
INSERT INTO public.bonafide_payloads VALUES (1, '180a79e421e24fae2baa9a9763ba4b94', '\x9bbca70e8a62f2619aac8c9f02e0212228c8baf27cb91dad8f65a337d85e9ac0637573746f6d65722d6f662d656e765f6576745f64656c697665726564', '\xea77da9d70832c1cd9851172e2e3b34fea94a153c6fdbd303572cf21800e17c6b098d4011db3f1f886a21808b12990d70b2cab5b37b144001638dd3589bd1792f35a32107350484252a2edcb22cd59cb4693690497e576f616dda754a4c4159bc6279ed673e20a50f222ee4852a02249d6b10fa4179b17a23ea16631c2ec64bf72a90967da49c3f4e76bf43467805952ab785db5e66b47098f0324d856031ce24f7b0f70ad1ee313c1fc8545231bec486e226465bc4628931f71fafe0d9b662e600aafaa44215643b661929442579afd8b03a76fbb937f50b7300e488ce76f10fea7c660154737bb009c93196d0cbd769cda4ede52618cd636149d38f351afaf7dc82b732eb9e0814c5c11b5cc618f8788877ad8a7d581617074f79095f2ced582db623672d1b814d9bb9d0baa2f212cc6460a22d8c00540f112cdd2a1ef409ce7d2f600aee712f3cc1c0cee00aabe24772cf50d96130125f096dd12cc193fba3108a312d05d5e9c0870140686af');
INSERT INTO public.bonafide_payloads VALUES (2, '2848665dad31342620e5d8ee09aa8bec', '\x8794df0c79af6abe3053b14361d02fcf14d8a0c15a9c550a203b7a8f167e4a94637573746f6d65722d6f662d656e765f6576745f6661696c6564', '\x4a4e385a9574a90c80d95458b092d69693753993d854c8ebaed8a68c9f3234ef0f05f0a43d618b7f1d81d4ac74c37f4f36c0ce9f1c64481a395c162f70f3959d911ba5f4fa89ccee85c9aa9b03f8cdeae6f0def1ac1981a70a592f0f4cf72215df0138c940d28b2940809d890cf7d749a8d1c0d8251f7725707c25f96c97969d2d6d579381480159180b55c7d1f575beedda69420b7bee16f43c8c6f892a0e09c24317bd4a849525b91b42208dab911cb3e1432d1026cd3785a764e59b6f38cc9fe13beb3cb5d061462ee5183f72eca2781946828a37f002908fb835a0ff44eaa840f8834ed666846795b5daf262ea37992dcf3223fb546dd7b6da9376e1f7488d5c85602667f22e0cf3a0ef4c7489731df5af3ae68d7ac66b2d97813c675fa89ea5ed0c53d0a04bbcda22b148968c1b617a7c913bffc75619306b5a3df5145469e35727307f48930a764bdcfb258929522fb747ff928c3f78c8a06dcc02f95388d4d8da70');
INSERT INTO public.bonafide_payloads VALUES (4, 'f55ff6f1c792fc06388dec7710323e83', '\xc90634c5a43ba0eb30ad1972601787bcccfbbd34d97bc0603300dbcc769b13b1a3d28593b543008e9a114c00ea9e08817a8530fa3ddd0959d7e86280d3d494c5a41937592dc1e07c3f7a9d07f5c5948c25bb501053b06a9a61', '\x564f0d32a3a1c13b7cb3f438865d669b79fc5035d331b8dfec5591896ec0d15177ae76a5d233ed3e19bdc2b42765e1a8d97ca34e2cf62435815cdfabd0bedb2a71b9743c284cdcb2fdd0b7ca79291e9d9ad9d078170dff6f830d151ecfdc16d48c696947466946fceecf161829e3115e4146f53f9925b2a93f3ab79bfe2f5e92f2f50c64f142d8aa9b27cb2b60e41f5805a1c440171f77ea1addd17025a91c1f60a7fd3936b13451866f7563dbf2ca5bc710574bfc79285257208094b3a8403d89327ed700cc87d8dd230e26f081da261ced3b9437a87c0ad44c044eb7181bc13865efcd1cbac433b47554b00610b589b3c80f079e47f10a7bb4ff559ac0f8e558899060003c86f3ca97f0bd537ffcb6ddb6f01c85e3dcaaf34e79f4e6b839854d983a68916c5262fb2d2a54f8d30a4e707d02d4f605360c14e5e6cdafed24c417362df39744bfecfae612447ed0f9d03213bed937c406ab6a4f9ccb799781c801077e0a673ce7a8e492a0657f29a689be8df7a73a5b6225ade2a333d0d79787bd9cb32bade6c28aaddb72043b3adde47ce77bf6dfbf992b33370d24ca517a7a9c60a36d2036b3c093a3eb835518c600653a29626d99d0a453dfa2cc6309628438042cc19c419f8494470fc865f6cdc4976093d74b537d7da84b7ccf2dbdf5566cb90982da638a2c16f6f7bae0a1a612bf9257eb32df4968378f07b9e21cdcc86a6859a622c0c590a05dd3191033cb548620292c1a9656136466771e76c1f76a85c3b7c84a39e1d714331818855952be7de0e0e5afd8d76dd8d45f308eaab4b14b7056fc4f0d03e387e5ed309731f8c5d1a87fc38b6c7e5a89957a349d70579332f03642dc15c2f75602e4ff73e76a0ef1ee36900af8ad0ef74bdac99241623646bf81236c1993b72a4b4340cc31e528ab1871ae894566b85a88f920ec4cf09b7f492c999c2a75c58eeead94044414af11241ade1a4dec7ed871cce175aaae29a1e94b65f6e15edc0f9501984076d694db22a89000dcf3391dfd68eea7a4b6d087bce7b013b280053ffe8d586fa73a78af6c42a5972b87c11a9f1b5c504143d1e722be0d4d5e5aa134fcd006f6aeb573f72418f9276af1b65e085e2c8e573643ab8d966fec411b44bdf99ededa33504f9618da58a4959a02dda4cbe4a765ba22f2d15aa4fcc7507a91fb331370a236ce55fe9a5961d09c8b0a3aa24574761c9869c5a334b82b787a427e8d87b27524a70b285f4db083182a96346aa9ef453e6ffb069a204111edf1f09f20b4c5d38ec544967cfac1494bca819fee3c25d0d1d69647e16a28e40e38f5154b57fe29f57762bce8d42aa46e9055975923b3e890f8014abcad0afb86dfd95bc164772e0a321bde0fd1336b5e50490205969634ba76479fa2a99e688e7d816b1c4a29b9e36d5be2957d7fc558c0cf65f41ea1f01d9ea52472556f88852eb782a2390a1c74e682305f2ff303f9993c8fc57364c570728785ed43079e4fc0d776050a61eb3dd72c06c316b5ed00de10cbd818d718e7c8608e6097c69dfcfabe268a0fa281030dcc2b9f3e5c40c02e1a2f5885b99ef3c91a0be2680d944038cfdce4a30afa4e70d2b1f21e57b05a93ac96cb399a829cfb413d0a94748d2b8f476f21ae16f22ea3698f575531b1b5c8c4995b05a3c4376b73cf6bbc31272dd7081ec5df78addd9f1141d7af438561bf5792e1186dea4694b77c902022f6461f60f643cf28e34724d52b38a60a26f0f9d93bf60011279c6f2c2bc44ec48246c1e5398614613b82ad21f0196ca225a06e4c014095c51b2cb3c4b47e4d26cb348b2b1cf4d8dcd67d15bab39c6cc80ae88f7e063617c66d870a4bc44d1d6a2c1a6cf23ce8acdd32573c0716f3d17d207f1df3537292c962d81ecf035c50c17ee18f03c2afd6bc52f0eaea24c31e30e842dab9d9a08ea0f8408516931e99734d54be6b8650572752c6265e49405d03577095061007e3efc8bfd22b44305e18e96e474559310601fabf82686ef883a147caf77fb7aaaf0f3e0fe7123d88307d96e4d9a2ae6b4dc665e521f8543ab396b9e4bd14435d8028dd57ca84b371c6bfea43331c80a4324bd722cddeb7a4c8b8b27f4a1ca606431d6fe36f1e7131960e7bb433164568e784fd4029b2e2a65af7ae40dac71a5d60276e657c59a482f350893fd35e16b4772f8ae8368ad35afd7297bfc636a030773dddcbc3abd177bc3aaff360870c275cba85aa63ffd2a01c70bc68fc54d7a9a16de2a1ebc5c1dc0233c038cddb4c431a0274e346b2c0ec078feec2ad240c9ddd9cb230366e431d7d1d3005eb1f9277b9c58821ec754b6f801a7a1d7b899252948db8217d89c973fc4e52320bcc02cf493ea90179cb50ecf210ea7f7f168c033c70cf5eb9163e3035f51bc282d2e74bad4bd5cde893c43124a1bf421882359cb7672161786deda184a1132704873e28ec33dc765d525c2de579ad68470ec44e9ac3bad5d08ae742b54ae6652cc682d9fbe03fe53f83619bd5c5de8b2f8f68b0a562ad582563b8f32bd84358e0059c2e53167ed196352869f37025ff084e2aad57edfed2be604f4635f0563873d5f4e5a09c81d2af5eefcec82fbd7c361fce295a3331077110406312d41e2f09a78f7e3d84ac7deca0aba3136908f70c6310836a48ecf45daded9ea6c41b3894ed576945637f09c2b16fea95486677218969145f840dedebc823b0cb5c8f950d1338ead3cca8372241229e22152b135ab28228e07f28254a71401ebf339715c63986a618fcb8d16e5cf28bccd68bc2d9995657df68f65017a10eb236dc8ebd9a38bca3908560b1bd1e7cff31220c0b657f5c47375a14cfd210910e0db4f365f0aeaa55be5f1064ab9d9d48a2b2bd71eb87a9366d6cf5bf95a08827cdfde5903e7a24eb9b6d074175a31bad08d745eeee5b17a36177d2382034a8c24fb5bce4e1426f15faeca83d86b690dd2fdbc4c8945c1f0ea393141e33b09ceaeba1a3f960ed0de614ce1da5d986299602613128ba3d167aac604b148ab4c4c52ae2cb1f0b99500cb516c916f05cb237dde2c1afe6430e8a1bb347893156a4b33739745a052adfd220e143e0a02cc711d1264b33e8d7a42f0be59265e6245a8278e601cdd8317354b89e38c2ce56067b89f53d26f26834f313bf1c3895f76431919072d8b6d04855afad31c3e07cbdddc2684cd34a1038302c5a854885563cdeec74212f150f1628563c78b54429056fab836af118052f70d0c8b49ab3d2cf3e00e7ee7c6b69c8fc8f6eac349a3488fcac42a61437eb7e42f1d1b0ea86f5342358ac871ecd58e6b040854512e7e501b821b9e631a3d31776b8c5d8');
INSERT INTO public.bonafide_payloads VALUES (5, NULL, '\xdfabfd21552726d7e772918e82101d566f24f2ec9ed3f715b072e1fdba9db1bbec49f658f0e9488dcac1a3d585757eced2ab114d30e0a3d5ae49cd9e', '\x21b29c34cf117029ea0223a10b795e6196f80ea6240da47f08ce60c01707a83f7305eeb438c743cf740705b20b887aab1352c95132b2aa6a5cb49f6b026e3168f3139f1d9cf0b7fc09a8d7741995f8e2e52abeff0158482acf0637f79e317de1f025f20781767571a33396f07f55c1fa1822');
INSERT INTO public.bonafide_settings VALUES ('secrets', '\x81886764656661756c746839373261366366391b00066412a7c4dd19041b00066412a7c7dc291b00066412a7c7dc291b00066412a7c7dc2900bd34c6b9');
INSERT INTO public.bonafide_settings VALUES ('traffic', '\x8181861b00066412a6269800040000018183a268456e64706f696e746764656661756c746b44657374696e6174696f6e636170700302ec49d7cd');
INSERT INTO public.bonafide_settings VALUES ('pause/default/app', '\x8181821b00066412a7c6ea4700c6b117ce');
INSERT INTO public.bonafide_versions VALUES (2);
SELECT pg_catalog.setval('public.bonafide_counts_id_seq', 4, true);
SELECT pg_catalog.setval('public.bonafide_seq', 5, true);
ALTER TABLE ONLY public.bonafide_attempts
    ADD CONSTRAINT bonafide_attempts_pkey PRIMARY KEY (seq, destination, number);
ALTER TABLE ONLY public.bonafide_backlog
    ADD CONSTRAINT bonafide_backlog_pkey PRIMARY KEY (seq, destination);
ALTER TABLE ONLY public.bonafide_claims
    ADD CONSTRAINT bonafide_claims_pkey PRIMARY KEY (id, endpoint);
ALTER TABLE ONLY public.bonafide_counts
    ADD CONSTRAINT bonafide_counts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.bonafide_deliveries
    ADD CONSTRAINT bonafide_deliveries_pkey PRIMARY KEY (seq, destination);
ALTER TABLE ONLY public.bonafide_events
    ADD CONSTRAINT bonafide_events_by_id UNIQUE (id, endpoint);
ALTER TABLE ONLY public.bonafide_events
    ADD CONSTRAINT bonafide_events_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.bonafide_forgotten
    ADD CONSTRAINT bonafide_forgotten_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.bonafide_leases
    ADD CONSTRAINT bonafide_leases_pkey PRIMARY KEY (seq, destination);
ALTER TABLE ONLY public.bonafide_payloads
    ADD CONSTRAINT bonafide_payloads_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.bonafide_settings
    ADD CONSTRAINT bonafide_settings_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.bonafide_versions
    ADD CONSTRAINT bonafide_versions_pkey PRIMARY KEY (version);
CREATE INDEX bonafide_backlog_by_envelope ON public.bonafide_backlog USING btree (envelope, endpoint, destination, created_at, seq) WHERE (envelope IS NOT NULL);
CREATE INDEX bonafide_backlog_in_turn ON public.bonafide_backlog USING btree (endpoint, destination, lane, due_at, seq) WHERE (behind IS NULL);
CREATE INDEX bonafide_backlog_parked ON public.bonafide_backlog USING btree (endpoint, destination, behind) WHERE (behind IS NOT NULL);
CREATE INDEX bonafide_deliveries_by_state ON public.bonafide_deliveries USING btree (state, endpoint, destination, seq) WHERE (state <> 'delivered'::text);
CREATE INDEX bonafide_events_by_envelope ON public.bonafide_events USING btree (envelope, created_at) WHERE (envelope IS NOT NULL);
CREATE INDEX bonafide_events_by_signer ON public.bonafide_events USING btree (signed_by);
CREATE INDEX bonafide_events_by_state ON public.bonafide_events USING btree (state, seq) WHERE (state <> 'delivered'::text);
CREATE INDEX bonafide_events_by_time ON public.bonafide_events USING btree (received_at);
CREATE INDEX bonafide_events_by_type ON public.bonafide_events USING btree (type, seq, received_at);
CREATE INDEX bonafide_leases_by_envelope ON public.bonafide_leases USING btree (envelope) WHERE (envelope IS NOT NULL);
CREATE INDEX bonafide_leases_by_token ON public.bonafide_leases USING btree (token);
CREATE INDEX bonafide_payloads_by_external_id ON public.bonafide_payloads USING btree (external_id_hash, seq) WHERE (external_id_hash IS NOT NULL);
