"""`mitostroma models`."""


def models() -> None:
    """List the bundled models with their data, terms, measured accuracy and limits."""
    from mitostroma.models.folder import bundled_names, load_model

    for name in bundled_names():
        model = load_model(name)
        card = model.card
        print(f"{name}: {card.description}")
        print(f"  Runs at {card.mpp:g} µm/px, on scans no coarser than {card.coarsest_mpp:.2f} µm/px")
        print(f"  Folder: {model.folder}")
        for item in card.training_data:
            print(f"  Data: {item.cohort}, {len(item.cases)} cases. {item.credit} Terms: {item.terms}")
        for each in card.figures:
            interval = "" if each.low is None else f" ({each.low:.2f} to {each.high:.2f})"
            print(f"  {each.cohort} {each.split}, {each.name}: {each.value:.3f}{interval}")
        for limit in card.limits:
            print(f"  Limit: {limit}")
        print()
