-- The fields that varve takes from a Kontur detail, extracted by DuckDB. Region and industry are not derived.
with details as (
    select *, Lots[1].Customers[1] as customer
    from read_json(getvariable('source'), format = 'newline_delimited', columns = {
        Id: 'text', NotificationNumber: 'text', Title: 'text', NotificationType: 'text', NotificationPlacingWay: 'text',
        InitialSum: 'struct(Price decimal(18, 2), Currency text)',
        PublicationDateTimeUTC: 'timestamp', ApplicationDeadline: 'timestamp', CommissionDeadline: 'timestamp',
        AuctionDateTime: 'timestamp', CancelReason: 'text', Link: 'text', EisLink: 'text',
        Organizer: 'struct(FullName text, Inn text)',
        Lots: 'struct(
            Title text,
            Price struct(Amount decimal(18, 2), CurrencyCode text),
            Customers struct(
                Organization struct(Name text, Inn text, Kpp text),
                Objects struct(
                    Name text, Okpd2s struct(Code text)[], Quantity double, Okei text,
                    ItemPrice decimal(18, 2), PositionPrice decimal(18, 2)
                )[],
                CustomerRequirements struct(
                    DeliveryPlaces text[], ApplicationGuarantee decimal(18, 2),
                    ContractGuarantee struct(Amount decimal(18, 2), Part decimal(18, 2)), AdvancePayment decimal(18, 2)
                )
            )[]
        )[]'
    })
)

select
    Id as external_id,
    NotificationNumber as notification_number,
    Title as title,
    Link as source_url,
    EisLink as eis_url,
    NotificationType as law,
    NotificationPlacingWay as procedure_name,
    PublicationDateTimeUTC as published_at,
    ApplicationDeadline as deadline_at,
    AuctionDateTime as auction_at,
    (CommissionDeadline + interval 3 hours)::date as results_date,
    InitialSum.Price as initial_price,
    InitialSum.Currency as currency,
    customer.Organization.Name as customer_name,
    customer.Organization.Inn as customer_inn,
    customer.Organization.Kpp as customer_kpp,
    Organizer.FullName as organizer_name,
    Organizer.Inn as organizer_inn,
    customer.CustomerRequirements.DeliveryPlaces[1] as delivery_place,
    customer.Objects[1].Okpd2s[1].Code as okpd2_code,
    customer.CustomerRequirements.ApplicationGuarantee as bid_security,
    customer.CustomerRequirements.ContractGuarantee.Amount as contract_security,
    customer.CustomerRequirements.ContractGuarantee.Part as contract_security_percent,
    customer.CustomerRequirements.AdvancePayment as advance_percent,
    if(CancelReason is null, 'accepting_bids', 'cancelled') as source_status,
    to_json([{title: lot.Title, price: lot.Price.Amount, currency: lot.Price.CurrencyCode} for lot in Lots]) as lots_json,
    to_json(flatten([flatten([buyer.Objects for buyer in lot.Customers]) for lot in Lots])) as objects_json
from details
